#include "base/file.h"

#include <errno.h>
#include <fts.h>
#include <libgen.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

bool file_read(const char *path, size_t max_bytes, struct buf *out, struct error *err)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return error_invalid(err, "cannot read %s: %s; check the path", path, strerror(errno));

    size_t total = 0;
    while (!feof(file) && !ferror(file) && total <= max_bytes) {
        char block[1 << 16];
        struct span part = {block, fread(block, 1, sizeof block, file)};
        buf_add_span(out, total ? part : text_without_bom(part));
        total += part.size;
    }
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        return error_invalid(err, "cannot read %s: %s; check the path", path, strerror(failure));
    if (total > max_bytes)
        return error_invalid(err, "%s is larger than the limit of %zu bytes", path, max_bytes);
    return true;
}

bool file_write(const char *path, struct span contents, unsigned mode, struct error *err)
{
    char *draft = mem_printf("%s.XXXXXX", path);
    int fd = mkstemp(draft);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "wb");
    bool ok = file && fchmod(fd, mode) == 0 &&
              fwrite(contents.data, 1, contents.size, file) == contents.size;
    ok = file && fclose(file) == 0 && ok && rename(draft, path) == 0;
    if (!ok) {
        error_set(err, ERROR_FAILED, "cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    free(draft);
    return ok;
}

bool file_is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool file_make_folders(const char *path, struct error *err)
{
    char *part = mem_strdup(path);
    bool ok = true;
    for (size_t end = 1, length = strlen(path); ok && end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        part[end] = '\0';
        if (mkdir(part, 0777) != 0 && !(errno == EEXIST && file_is_folder(part)))
            ok = error_fail(err, "cannot create the folder %s: %s", part, strerror(errno));
        part[end] = path[end];
    }
    free(part);
    return ok;
}

bool file_has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

const char *file_name_of(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

void file_search(const char *root, const char *name, bool (*visit)(void *arg, const char *path),
                 void *arg)
{
    enum { MAX_LEVEL = 4 };
    FTS *walk = fts_open((char *[]){(char *)root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        bool is_hidden = entry->fts_level && entry->fts_name[0] == '.';
        if (is_hidden || entry->fts_level == MAX_LEVEL)
            fts_set(walk, entry, FTS_SKIP);
        if (entry->fts_info == FTS_F && strcmp(file_name_of(entry->fts_path), name) == 0 &&
            visit(arg, entry->fts_path))
            break;
    }
    fts_close(walk);
}

char *file_folder_of(const char *path)
{
    char *scratch = mem_strdup(path);
    char *folder = mem_strdup(dirname(scratch));
    free(scratch);
    return folder;
}

char *file_resolve(const char *folder, const char *path)
{
    if (path[0] == '/' || strcmp(folder, ".") == 0)
        return mem_strdup(path);
    return mem_printf("%s/%s", folder, path);
}
