#include "envs/data/source.h"

#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

char *data_resolve_path(const char *folder, const char *path)
{
    const char *home = getenv("HOME");
    bool in_home = home && text_starts_with(span_of(path), "~/");
    return in_home ? file_resolve(home, path + 2) : file_resolve(folder, path);
}

struct data_source data_source_from_args(struct fields *args, const char *folder)
{
    const char *given = fields_string(args, "data", NULL);
    if (!given)
        return (struct data_source){.kind = DATA_HUB};
    if (strcasecmp(given, "sample") == 0)
        return (struct data_source){.kind = DATA_SAMPLE};
    if (!*given)
        fields_refuse(args, "data", "is empty; give a file, a folder or \"sample\"");
    return (struct data_source){.kind = DATA_PATH, .path = data_resolve_path(folder, given)};
}

void data_source_free(struct data_source *source)
{
    free(source->path);
    source->path = NULL;
}

bool data_source_is_file(const struct data_source *source)
{
    return source->kind == DATA_PATH && !file_is_folder(source->path);
}

static char *file_if_present(const char *folder, const char *path)
{
    const char *slash = text_ends_with(span_of(folder), "/") ? "" : "/";
    char *whole = mem_printf("%s%s%s", folder, slash, path);
    struct stat status;
    if (stat(whole, &status) == 0 && S_ISREG(status.st_mode))
        return whole;
    free(whole);
    return NULL;
}

static char *find_path(const char *folder, const char *real_folder, const char *path)
{
    char *found = file_if_present(folder, path);
    for (const char *slash = strchr(path, '/'); slash && !found; slash = strchr(slash + 1, '/')) {
        char *leading = mem_printf("/%.*s", (int)(slash - path), path);
        if (text_ends_with(span_of(real_folder), leading))
            found = file_if_present(folder, slash + 1);
        free(leading);
    }
    return found;
}

char *data_find_file(const char *folder, const char *const *paths, struct error *err)
{
    char *real_folder = realpath(folder, NULL);
    char *found = NULL;
    struct buf tried = {0};
    for (; *paths && !found; paths++) {
        found = find_path(folder, real_folder ? real_folder : folder, *paths);
        buf_printf(&tried, "%s%s", tried.size ? ", " : "", *paths);
    }
    err->is_absent = !found;
    if (!found)
        error_set(err, ERROR_INVALID, "`data` is the folder %s, which has none of these files: %s",
                  folder, buf_text(&tried));
    buf_free(&tried);
    free(real_folder);
    return found;
}

/* The caller frees the result. */
static char *locate(const struct data_source *source, const struct data_table *table,
                    struct error *err)
{
    if (source->kind == DATA_HUB)
        return hub_fetch(&table->hub, err);
    return data_source_is_file(source) ? mem_strdup(source->path)
                                       : data_find_file(source->path, table->paths, err);
}

bool data_read(const struct data_source *source, const struct data_table *table, row_fn on_row,
               void *arg, struct error *err)
{
    if (source->kind == DATA_SAMPLE)
        return data_read_text("sample.jsonl", span_of(table->sample), on_row, arg, err);
    char *path = locate(source, table, err);
    bool ok = path && data_skim_file(path, table->skips, on_row, arg, err);
    free(path);
    return ok;
}
