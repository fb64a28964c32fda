#include "envs/custom/dataset.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "envs/data/shards.h"

static const char *const SPLIT_KEYS[] = {[ENV_TRAIN] = "train", [ENV_EVAL] = "eval"};

static const char *file_at(const json_t *files, size_t index)
{
    return json_string_value(json_array_get(files, index));
}

static json_t *read_files(struct fields *f, enum env_split split)
{
    const char *key = SPLIT_KEYS[split], *only = json_string_value(fields_any(f, key));
    const json_t *given = only ? NULL : fields_names(f, key);
    json_t *files = only || given ? mem_check(json_array()) : NULL;
    if (only)
        shards_expand(only, files);
    for (size_t i = 0; i < json_array_size(given); i++)
        shards_expand(file_at(given, i), files);
    return files;
}

struct dataset dataset_open(struct fields *top)
{
    fields_require(top, "data");
    struct fields f = fields_table(top, "data");
    struct dataset d = {.place = f};
    d.files[ENV_TRAIN] = read_files(&f, ENV_TRAIN);
    d.files[ENV_EVAL] = read_files(&f, ENV_EVAL);
    d.hub = fields_string(&f, "hub", NULL);
    d.revision = fields_string(&f, "revision", NULL);
    d.rows_key = fields_string(&f, "rows", NULL);
    d.skips_blank_answers = fields_bool(&f, "skip_blank_answers", false);
    d.info_fields = fields_list(&f, "info");
    if (json_array_size(d.info_fields))
        fields_names(&f, "info");
    if (f.table)
        fields_require(&f, "train");
    if (d.hub && text_count(span_of(d.hub), "/") > 1)
        fields_refuse(&f, "hub", "must be a data set's name, such as \"allenai/ai2_arc\"");
    if (d.revision && !d.hub)
        fields_refuse(&f, "revision", "is for a data set on the Hub; add `hub`, or remove it");
    fields_close(&f);
    return d;
}

void dataset_free(struct dataset *d)
{
    json_decref(d->files[ENV_TRAIN]);
    json_decref(d->files[ENV_EVAL]);
}

bool dataset_is_remote(const struct dataset *d, const struct env *env)
{
    return d->hub && env->data.kind != DATA_PATH;
}

/* The caller frees the result. */
static char *locate(const struct dataset *d, const char *name)
{
    char *folder = file_folder_of(d->place.doc->path);
    char *path = data_resolve_path(folder, name);
    free(folder);
    return path;
}

/* Both splits, so that a missing file is found before the first evaluation needs it. */
static bool check_files(const struct dataset *d, struct error *err)
{
    struct fields place = d->place;
    place.err = err;
    for (size_t split = 0; split < COUNT_OF(d->files); split++) {
        for (size_t i = 0; i < json_array_size(d->files[split]); i++) {
            char *path = locate(d, file_at(d->files[split], i));
            if (access(path, R_OK) != 0)
                fields_refuse(&place, SPLIT_KEYS[split],
                              "names %s, which cannot be read: %s; a path is relative to the "
                              "environment's file",
                              path, strerror(errno));
            free(path);
        }
    }
    err->is_absent = err->kind != ERROR_NONE;
    return !err->kind;
}

static bool read_file(const struct dataset *d, const struct env *env, const char *name,
                      row_fn on_row, void *arg, struct error *err)
{
    struct row_selection rows = {.under = d->rows_key};
    if (d->hub || env->data.kind == DATA_PATH) {
        struct data_table table = {.paths = (const char *const[]){name, NULL},
                                   .hub = {d->hub, d->revision, name, NULL},
                                   .rows = rows,
                                   .names_one_file = true};
        return data_read(&env->data, &table, on_row, arg, err);
    }
    char *path = locate(d, name);
    bool ok = data_read_file_with(path, rows, on_row, arg, err);
    free(path);
    return ok;
}

bool dataset_read(const struct dataset *d, const struct env *env, enum env_split split,
                  row_fn on_row, void *arg, struct error *err)
{
    if (data_source_is_file(&env->data))
        return data_read_file_with(env->data.path, (struct row_selection){.under = d->rows_key},
                                   on_row, arg, err);
    if (!d->hub && env->data.kind != DATA_PATH && !check_files(d, err))
        return false;
    if (!d->files[split]) {
        log_info("note: %s evaluates on its training examples; for held-out ones add `eval` "
                 "under [data]",
                 env->name);
        split = ENV_TRAIN;
    }
    for (size_t i = 0; i < json_array_size(d->files[split]); i++)
        if (!read_file(d, env, file_at(d->files[split], i), on_row, arg, err))
            return false;
    return true;
}

json_t *dataset_info(const struct dataset *d, struct row *row)
{
    if (!d->info_fields)
        return mem_check(json_copy(row->value));
    json_t *info = mem_check(json_object()), *name;
    size_t index;
    json_array_foreach (d->info_fields, index, name)
        json_object_set(info, json_string_value(name), row_any(row, json_string_value(name)));
    return info;
}

void dataset_suggest_rows_key(const struct dataset *d, struct row *row)
{
    if (d->rows_key || row->number != 1 || row->key || !file_has_extension(row->file, ".json"))
        return;
    const char *key;
    json_t *value;
    json_object_foreach (row->value, key, value) {
        if (json_is_object(json_array_get(value, 0))) {
            error_set(row->err, row->err->kind,
                      "%s; if the file's rows are those under `%s`, add rows = \"%s\" to [data]",
                      row->err->text, key, key);
            return;
        }
    }
}
