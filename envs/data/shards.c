#include "envs/data/shards.h"

#include <glob.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define FIRST_OF "-00000-of-"
#define ANY_OF "-*-of-"

enum { COUNT_DIGITS = 5, CONVERTED_DIGITS = 4 };

struct numbered {
    struct span stem;
    const char *rest; /* What follows the count. */
    int64_t count;    /* 0 if the name is not numbered. */
};

static struct numbered read_name(const char *path, const char *mark)
{
    const char *at = strstr(file_name_of(path), mark), *digits = at ? at + strlen(mark) : "";
    int64_t count;
    if (!at || strspn(digits, "0123456789") != COUNT_DIGITS ||
        !text_to_int((struct span){digits, COUNT_DIGITS}, &count))
        return (struct numbered){.stem = span_of(path), .rest = ""};
    return (struct numbered){{path, (size_t)(at - path)}, digits + COUNT_DIGITS, count};
}

static void append_take(json_t *list, char *path)
{
    json_array_append_new(list, json_string_nocheck(path));
    free(path);
}

void shards_expand(const char *name, json_t *names)
{
    struct numbered n = read_name(name, ANY_OF);
    if (!n.count)
        append_take(names, mem_strdup(name));
    for (int i = 0; i < n.count; i++)
        append_take(names,
                    mem_printf("%.*s-%05d-of-%05d%s", SPAN_ARGS(n.stem), i, (int)n.count, n.rest));
}

/* The only file with the stem and extension of `n`, and the shell pattern `middle` between. */
static char *find_only(struct numbered n, const char *middle)
{
    struct buf pattern = {0};
    for (size_t i = 0; i < n.stem.size; i++)
        buf_printf(&pattern, "%s%c", strchr("*?[\\", n.stem.data[i]) ? "\\" : "", n.stem.data[i]);
    const char *extension = strrchr(n.rest, '.');
    buf_printf(&pattern, "%s*%s", middle, extension ? extension : "");
    glob_t found = {0};
    bool is_found = glob(pattern.data, 0, NULL, &found) == 0 && found.gl_pathc == 1;
    char *path = is_found ? mem_strdup(found.gl_pathv[0]) : NULL;
    globfree(&found);
    buf_free(&pattern);
    return path;
}

char *shards_find_first(const char *only)
{
    struct numbered n = read_name(only, FIRST_OF);
    return n.count == 1 ? find_only(n, FIRST_OF "[0-9][0-9][0-9][0-9][0-9]") : NULL;
}

bool shards_is_first_converted(const char *path)
{
    return text_starts_with(span_of(file_name_of(path)), "0000.parquet");
}

char *shards_converted_name(const char *first, int index)
{
    const char *name = file_name_of(first);
    return mem_printf("%.*s%04d%s", (int)(name - first), first, index, name + CONVERTED_DIGITS);
}

static void list_converted(const char *first, json_t *paths)
{
    for (int index = 1; index < SHARDS_MAX; index++) {
        char *path = shards_converted_name(first, index);
        if (access(path, F_OK) != 0) {
            free(path);
            return;
        }
        append_take(paths, path);
    }
}

json_t *shards_list(const char *first, struct error *err)
{
    json_t *paths = mem_check(json_array());
    append_take(paths, mem_strdup(first));
    if (shards_is_first_converted(first))
        list_converted(first, paths);
    struct numbered n = read_name(first, FIRST_OF);
    for (int index = 1; index < n.count; index++) {
        char middle[32];
        snprintf(middle, sizeof middle, "-%05d-of-%05d", index, (int)n.count);
        char *path = find_only(n, middle);
        if (!path) {
            json_decref(paths);
            err->is_absent = true;
            error_set(err, ERROR_INVALID,
                      "the shard %.*s%s is missing, or is there twice; keep one copy of each",
                      SPAN_ARGS(n.stem), middle);
            return NULL;
        }
        append_take(paths, path);
    }
    return paths;
}
