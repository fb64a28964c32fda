#include "cli/run/run_sources.h"

#include <inttypes.h>

#include "base/file.h"
#include "proto/sampling.h"

struct reader {
    struct run_file *file;
    json_t *sources;
    json_t *tables; /* The list of [[env]] that is being read. */
    char *folder;
    json_t *opened[SETTINGS_MAX_SOURCES]; /* By source: its id and arguments. */
};

/* What an [[env]] inherits from the tables around it. */
struct defaults {
    enum source_kind kind;
    json_t *sampling;
    int64_t group_size;
    int64_t max_examples;
};

static json_t *read_sampling(struct reader *r, struct fields *parent, const json_t *inherited)
{
    return sampling_read(fields_table(parent, "sampling"), inherited, r->file->unused);
}

static int64_t int_or(const json_t *value, int64_t fallback)
{
    return value ? json_integer_value(value) : fallback;
}

static const char *read_id(struct fields *f)
{
    const char *id = fields_string(f, "id", NULL);
    if (!id)
        id = json_text_at(fields_object(f, "taskset"), "id");
    if (!id)
        fields_require(f, "id");
    return id;
}

static void add_arg(struct fields *f, const char *from, const char *key, json_t *value)
{
    json_t *args = json_object_get(f->table, "args");
    if (json_object_get(args, key))
        fields_refuse(f, from, "sets `%s`, and so does `args`; keep one", key);
    json_object_set(args, key, value);
}

/* A Python taskset reads these tables as its `args`. To any other environment they mean nothing. */
static void move_taskset_to_args(struct fields *f)
{
    json_t *taskset = fields_any(f, "taskset"), *value;
    const char *id = json_is_object(taskset) ? read_id(f) : NULL, *key;
    if (!id || !env_id_is_hosted(id))
        return;
    if (!fields_any(f, "args"))
        json_object_set_new(f->table, "args", json_object());
    json_object_foreach (taskset, key, value)
        if (strcmp(key, "id") != 0)
            add_arg(f, "taskset", key, value);
    if ((value = fields_object(f, "harness")))
        add_arg(f, "harness", "harness", value);
    json_object_set_new(f->table, "id", json_string(id));
    json_object_del(f->table, "taskset");
    json_object_del(f->table, "harness");
}

static void open_env(struct reader *r, struct fields *f, const char *id,
                     struct planned_source *planned)
{
    struct fields args = fields_table(f, "args");
    size_t count = r->file->source_count;
    r->opened[count] = json_pack("[s O?]", id, args.table);
    for (size_t i = 0; i < count && !planned->env; i++)
        if (json_equal(r->opened[i], r->opened[count]))
            planned->env = r->file->sources[i].env;
    if (planned->env || f->err->kind)
        return;
    planned->env = env_open(id, &args, r->folder);
    planned->owns_env = true;
    if (!planned->env && !f->err->is_placed)
        fields_blame(f, "id", "cannot be used:", f->err);
}

static bool is_taken(const struct reader *r, const char *kind, const json_t *name)
{
    size_t index;
    json_t *other;
    json_array_foreach (r->sources, index, other)
        if (strcmp(json_text_at(other, "kind"), kind) == 0 &&
            json_equal(json_object_get(other, "name"), name))
            return true;
    return false;
}

static bool is_given(const struct reader *r, const json_t *name)
{
    for (size_t i = 0; i < json_array_size(r->tables); i++)
        if (json_equal(json_object_get(json_array_get(r->tables, i), "name"), name))
            return true;
    return false;
}

/* An unnamed twin gets a number, so that the stream tells the two apart. */
static json_t *unique_name(struct reader *r, struct fields *f, const char *kind, const char *stem)
{
    const char *given = fields_string(f, "name", NULL);
    json_t *name = json_string(given ? given : stem);
    if (!is_taken(r, kind, name))
        return name;
    if (given)
        fields_refuse(f, "name", "is used twice; give each environment its own");
    for (int number = 2; is_taken(r, kind, name) || is_given(r, name); number++) {
        json_decref(name);
        name = json_sprintf("%s-%d", stem, number);
    }
    return name;
}

static int64_t read_group_size(struct reader *r, struct fields *f, const struct defaults *d)
{
    int64_t size = int_or(settings_get(f, "env", "group_size"), d->group_size);
    if (d->kind != SOURCE_TRAIN)
        return int_or(settings_get(f, "eval.env", "rollouts_per_example"), size);
    if (size != d->group_size)
        fields_refuse(f, "group_size",
                      "is %" PRId64 ", but %s is %" PRId64 "; every training "
                      "group has the same size, so make them equal",
                      size, r->file->group_key, d->group_size);
    return size;
}

static int64_t read_max_examples(struct fields *f, const char *table, int64_t fallback)
{
    int64_t count = int_or(settings_get(f, table, "num_examples"), fallback);
    if (count == 0)
        fields_refuse(f, "num_examples", "must be at least 1, or -1 for all");
    return count;
}

static bool has_room(struct reader *r, struct fields *f)
{
    if (r->file->source_count == SETTINGS_MAX_SOURCES)
        fields_refuse(f, NULL, "is one environment too many; the limit is %d, evaluations included",
                      SETTINGS_MAX_SOURCES);
    return !f->err->kind;
}

static void read_env(struct reader *r, struct fields f, const struct defaults *d)
{
    if (!has_room(r, &f))
        return;
    move_taskset_to_args(&f);
    struct planned_source *planned = &r->file->sources[r->file->source_count];
    const char *kind = SOURCE_KIND_NAMES[d->kind];
    json_t *source = planned->settings = json_pack("{ss}", "kind", kind);
    json_t *timeout = json_object_get(f.table, "timeout");
    if (json_is_number(timeout))
        json_object_set_new((json_t *)f.table, "timeout", json_pack("{sO}", "rollout", timeout));
    settings_read(&f, "env", source, r->file->unused);
    if (d->kind != SOURCE_TRAIN)
        settings_read(&f, "eval.env", source, r->file->unused);
    const char *id = read_id(&f);
    if (id)
        open_env(r, &f, id, planned);
    r->file->source_count++;
    planned->split = d->kind == SOURCE_TRAIN ? ENV_TRAIN : ENV_EVAL;
    planned->max_examples =
        d->kind == SOURCE_TRAIN ? -1 : read_max_examples(&f, "eval.env", d->max_examples);

    json_object_set_new(source, "name",
                        unique_name(r, &f, kind, planned->env ? env_name(planned->env) : ""));
    json_object_set_new(source, "rollouts_per_example", json_integer(read_group_size(r, &f, d)));
    json_object_set_new(source, "sampling", read_sampling(r, &f, d->sampling));
    if (planned->env && !fields_any(&f, "max_turns"))
        json_object_set_new(source, "max_turns", json_integer(env_max_turns(planned->env)));
    json_array_append_new(r->sources, source);
    fields_close(&f);
}

static size_t read_envs(struct reader *r, struct fields *parent, const struct defaults *d)
{
    r->tables = fields_list(parent, "env");
    size_t count = json_array_size(r->tables);
    for (size_t i = 0; i < count; i++)
        read_env(r, fields_item(parent, "env", i), d);
    return count;
}

/* Evaluates the training environments on their held-out examples. */
static void mirror_training(struct reader *r, struct fields *f, const struct defaults *d)
{
    for (size_t i = 0; i < r->file->source_count && r->file->sources[i].split == ENV_TRAIN; i++) {
        if (!has_room(r, f))
            return;
        json_t *source = json_copy(r->file->sources[i].settings);
        r->file->sources[r->file->source_count++] = (struct planned_source){
            .settings = source,
            .env = r->file->sources[i].env,
            .split = ENV_EVAL,
            .max_examples = d->max_examples,
        };
        json_t *sampling = read_sampling(r, f, json_object_get(source, "sampling"));
        json_object_update_new(source, json_pack("{ss sI so}", "kind", SOURCE_KIND_NAMES[d->kind],
                                                 "rollouts_per_example", (json_int_t)d->group_size,
                                                 "sampling", sampling));
        json_array_append_new(r->sources, source);
    }
}

static bool read_at_start(struct fields *f)
{
    bool at_start = json_is_true(settings_get(f, "eval", "eval_base_model"));
    bool skip = fields_bool(f, "skip_first_step", !at_start);
    if (fields_any(f, "eval_base_model") && skip == at_start)
        fields_refuse(f, "skip_first_step", "contradicts `eval_base_model`; keep one");
    return !skip;
}

static void read_rounds(struct reader *r, struct fields *top, enum source_kind kind,
                        const json_t *sampling)
{
    const char *table = SOURCE_KIND_NAMES[kind];
    struct fields f = fields_table(top, table);
    if (!f.table)
        return;
    bool is_eval = kind == SOURCE_EVAL;
    json_t *rounds = json_pack("{sO sb sb}", "interval", settings_get(&f, table, "interval"),
                               "at_start", !is_eval || read_at_start(&f), "blocking", false);
    json_object_set_new(r->file->settings, table, rounds);
    settings_read(&f, table, rounds, r->file->unused);
    struct defaults d = {
        .kind = kind,
        .group_size = json_integer_value(settings_get(&f, table, "rollouts_per_example")),
        .max_examples = read_max_examples(&f, table, -1),
    };
    if (is_eval && json_array_size(fields_list(&f, "env"))) {
        d.sampling = read_sampling(r, &f, sampling);
        read_envs(r, &f, &d);
        json_decref(d.sampling);
    } else {
        mirror_training(r, &f, &d);
    }
    fields_close(&f);
}

static void read_env_ratios(struct reader *r, struct fields *top)
{
    struct fields buffer = fields_table(top, "buffer");
    json_t *ratios = fields_list(&buffer, "env_ratios"), *ratio;
    if (!ratios || top->err->kind)
        return;
    if (json_array_size(ratios) != json_array_size(r->sources))
        fields_refuse(&buffer, "env_ratios", "has %zu numbers for %zu environments; give one each",
                      json_array_size(ratios), json_array_size(r->sources));
    size_t index;
    json_array_foreach (ratios, index, ratio) {
        double value = json_number_value(ratio);
        if (value < 1e-9 || value > 1e9)
            fields_refuse(&buffer, "env_ratios", "must hold numbers above 0");
        if (json_object_get(json_array_get(fields_list(top, "env"), index), "ratio"))
            fields_refuse(&buffer, "env_ratios",
                          "cannot be combined with an [[env]]'s `ratio`; keep one");
        json_object_set_new(json_array_get(r->sources, index), "ratio", json_real(value));
    }
}

void run_sources_read(struct run_file *file, struct fields *top, int64_t group_size)
{
    struct reader r = {
        .file = file, .sources = json_array(), .folder = file_folder_of(file->document.path)};
    json_object_set_new(file->settings, "sources", r.sources);
    struct defaults d = {
        .kind = SOURCE_TRAIN, .sampling = read_sampling(&r, top, NULL), .group_size = group_size};
    fields_require(top, "env");
    if (!read_envs(&r, top, &d) && fields_any(top, "env"))
        fields_refuse(top, "env", "is empty; add an [[env]] with an `id`");
    read_env_ratios(&r, top);
    read_rounds(&r, top, SOURCE_EVAL, d.sampling);
    read_rounds(&r, top, SOURCE_VAL, d.sampling);
    json_decref(d.sampling);
    for (size_t i = 0; i < file->source_count; i++)
        json_decref(r.opened[i]);
    free(r.folder);
}
