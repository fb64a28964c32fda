#include "envs/data/source.h"

#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "envs/data/shards.h"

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

typedef char *(*find_fn)(const char *path);

static char *file_if_present(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? mem_strdup(path) : NULL;
}

static char *find_in(const char *folder, const char *path, find_fn find)
{
    const char *slash = text_ends_with(span_of(folder), "/") ? "" : "/";
    char *whole = mem_printf("%s%s%s", folder, slash, path), *found = find(whole);
    free(whole);
    return found;
}

static char *find_path(const char *folder, const char *real_folder, const char *path, find_fn find)
{
    char *found = find_in(folder, path, find);
    for (const char *slash = strchr(path, '/'); slash && !found; slash = strchr(slash + 1, '/')) {
        char *leading = mem_printf("/%.*s", (int)(slash - path), path);
        if (text_ends_with(span_of(real_folder), leading))
            found = find_in(folder, slash + 1, find);
        free(leading);
    }
    return found;
}

static char *find_first(const char *folder, const char *const *paths, find_fn find)
{
    char *real_folder = realpath(folder, NULL), *found = NULL;
    for (; *paths && !found; paths++)
        found = find_path(folder, real_folder ? real_folder : folder, *paths, find);
    free(real_folder);
    return found;
}

char *data_find_exact(const char *folder, const char *const *paths)
{
    return find_first(folder, paths, file_if_present);
}

/* As data_find_exact and, failing that, the name of an only shard finds the first of several. */
static char *find_file(const char *folder, const char *const *paths, struct error *err)
{
    char *found = data_find_exact(folder, paths);
    found = found ? found : find_first(folder, paths, shards_find_first);
    struct buf tried = {0};
    for (; *paths && !found; paths++)
        buf_printf(&tried, "%s%s", tried.size ? ", " : "", *paths);
    err->is_absent = !found;
    if (!found)
        error_set(err, ERROR_INVALID, "`data` is the folder %s, which has none of these files: %s",
                  folder, buf_text(&tried));
    buf_free(&tried);
    return found;
}

/* The caller frees the result. */
static char *locate(const struct data_source *source, const struct data_table *table,
                    struct error *err)
{
    if (source->kind == DATA_HUB)
        return table->names_one_file ? hub_fetch(&table->hub, err)
                                     : hub_fetch_shards(&table->hub, err);
    return data_source_is_file(source) ? mem_strdup(source->path)
                                       : find_file(source->path, table->paths, err);
}

bool data_read_shards(const char *first, struct row_selection rows, row_fn on_row, void *arg,
                      struct error *err)
{
    json_t *paths = shards_list(first, err);
    bool ok = paths;
    for (size_t i = 0; i < json_array_size(paths) && ok; i++)
        ok = data_read_file_with(json_string_value(json_array_get(paths, i)), rows, on_row, arg,
                                 err);
    json_decref(paths);
    return ok;
}

static bool stands_alone(const struct data_source *source, const struct data_table *table,
                         const char *path)
{
    if (data_source_is_file(source))
        return true;
    return table->names_one_file && (source->kind == DATA_HUB ||
                                     strcmp(file_name_of(path), file_name_of(*table->paths)) == 0);
}

bool data_read(const struct data_source *source, const struct data_table *table, row_fn on_row,
               void *arg, struct error *err)
{
    if (source->kind == DATA_SAMPLE)
        return data_read_text("sample.jsonl", span_of(table->sample), on_row, arg, err);
    char *path = locate(source, table, err);
    bool ok = path && (stands_alone(source, table, path)
                           ? data_read_file_with(path, table->rows, on_row, arg, err)
                           : data_read_shards(path, table->rows, on_row, arg, err));
    free(path);
    return ok;
}
