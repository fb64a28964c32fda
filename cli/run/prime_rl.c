#include "cli/run/prime_rl.h"

#include "base/text.h"
#include "envs/env.h"

enum action {
    MOVE,        /* To the path in `text`. Keys that move to one place must agree. */
    OVERRIDE,    /* The same, but the last one wins. */
    ENTER,       /* A table of the kind in `text`. */
    PEEK,        /* The same, but keys without a row are not ours to judge. */
    FOR_TRAINER, /* Named in the notice. With `text`, it is peeked into as well. */
    UNAPPLIED,   /* Named in the notice. */
    REFUSE,      /* It would change the training data. `text` is the remedy. */
    ONLY,        /* The same, unless its value is the JSON in `allowed`. */
    BY_HAND,     /* A function below reads it. */
};

static const struct row {
    const char *table, *key;
    enum action action;
    const char *text, *allowed;
} ROWS[] = {
#define ROW(...) {.table = __VA_ARGS__},
#include "cli/run/prime_rl.def"
#undef ROW
};

/* Where prime-rl's defaults differ from ours, or an error could be about a key that is absent. */
static const struct {
    const char *key, *origin, *value;
} DEFAULTS[] = {
    {"model", "model.name", NULL},
    {"name", "run.name", NULL},
    {"batch_size", "orchestrator.batch_size", NULL},
    {"rollouts_per_example", "orchestrator.group_size", "1"},
    {"max_steps", "max_steps", "100000000"}, /* It has no end, and this is our furthest. */
    {"inference.api_key_var", "orchestrator.model.client.api_key_var", "\"VLLM_API_KEY\""},
};

struct translation {
    json_t *origins;
    json_t *noticed; /* A set of paths, since a shared table is read once for each source. */
    struct buf *unused;
};

/* A table of the file that is being made. */
struct place {
    json_t *table; /* NULL if a value of another type is in the way. */
    char path[128];
};

/* TOML has no null, so prime-rl reads "None" as one. */
static json_t *given(struct fields *f, const char *key)
{
    json_t *value = fields_any(f, key);
    return span_is(json_span(value), "None") ? NULL : value;
}

static struct fields table_at(struct fields *f, const char *key)
{
    if (!given(f, key))
        json_object_del(f->table, key);
    return fields_table(f, key);
}

static struct place place_of(const struct place *parent, const char *step, json_t *table)
{
    struct place child = {.table = json_is_object(table) ? table : NULL};
    char *path = mem_printf("%s%s%s", parent->path, parent->path[0] ? "." : "", step);
    text_copy_printable(child.path, sizeof child.path, span_of(path));
    free(path);
    return child;
}

static struct place enter(const struct place *at, const char *name)
{
    if (at->table && !json_object_get(at->table, name))
        json_object_set_new(at->table, name, json_object());
    return place_of(at, name, json_object_get(at->table, name));
}

/* Enters every part of `*path` but the last, which is left in `*path`. */
static struct place enter_up_to(struct place at, const char **path)
{
    for (const char *dot; (dot = strchr(*path, '.')); *path = dot + 1) {
        char *name = span_dup((struct span){*path, (size_t)(dot - *path)});
        at = enter(&at, name);
        free(name);
    }
    return at;
}

static void set_origin(struct translation *t, const char *path, const struct fields *f,
                       const char *key)
{
    char *name = fields_name(f, key);
    json_object_set_new(t->origins, path, json_string(name));
    free(name);
}

static void put(struct translation *t, const struct place *at, const char *name, struct fields *f,
                const char *key)
{
    json_t *value = json_object_get(f->table, key), *before = json_object_get(at->table, name);
    struct place target = place_of(at, name, NULL);
    if (!at->table || (before && !json_same(before, value))) {
        struct fields translated = {.doc = &(struct document){.origins = t->origins}};
        char *other = fields_name(&translated, target.path);
        fields_refuse(f, key, "contradicts `%s`; keep one", other);
        free(other);
        return;
    }
    json_object_set_new(at->table, name, json_deep_copy(value));
    set_origin(t, target.path, f, key);
}

static void move(struct translation *t, const struct place *base, struct fields *f,
                 const struct row *row)
{
    const char *name = row->text;
    struct place at = enter_up_to(*base, &name);
    if (row->action == OVERRIDE)
        json_object_del(at.table, name);
    if (given(f, row->key))
        put(t, &at, name, f, row->key);
}

static void notice(struct translation *t, enum setting_use use, struct fields *f, const char *key)
{
    char *name = fields_name(f, key);
    if (!json_object_get(t->noticed, name))
        buf_printf(&t->unused[use], "%s%s", t->unused[use].size ? ", " : "", name);
    json_object_set_new(t->noticed, name, json_true());
    free(name);
}

static bool is_allowed(const struct row *row, const json_t *value)
{
    json_t *allowed = row->allowed ? json_loads(row->allowed, JSON_DECODE_ANY, NULL) : NULL;
    bool is_same = json_same(allowed, value);
    json_decref(allowed);
    return is_same;
}

static void read_rows(struct translation *t, const struct place *at, struct fields *f,
                      const char *table);

static void read_table(struct translation *t, const struct place *at, struct fields f,
                       const char *table)
{
    read_rows(t, at, &f, table);
    fields_close(&f);
}

static void apply(struct translation *t, const struct place *at, struct fields *f,
                  const struct row *row)
{
    const json_t *value = given(f, row->key);
    if (!value && !(row->action == OVERRIDE && fields_any(f, row->key)))
        return;
    switch (row->action) {
    case MOVE:
    case OVERRIDE:
        move(t, at, f, row);
        break;
    case ENTER:
        read_table(t, at, fields_table(f, row->key), row->text);
        break;
    case PEEK:
    case FOR_TRAINER:
        if (row->action == FOR_TRAINER)
            notice(t, USE_FOR_TRAINER, f, row->key);
        if (row->text) {
            struct fields inside = fields_table(f, row->key);
            read_rows(t, at, &inside, row->text);
        }
        break;
    case UNAPPLIED:
        notice(t, USE_UNAPPLIED, f, row->key);
        break;
    case REFUSE:
    case ONLY:
        if (!is_allowed(row, value))
            fields_refuse(f, row->key, "cannot be honoured: %s", row->text);
        break;
    case BY_HAND:
        break;
    }
}

static void read_rows(struct translation *t, const struct place *at, struct fields *f,
                      const char *table)
{
    for (size_t i = 0; i < COUNT_OF(ROWS); i++)
        if (strcmp(ROWS[i].table, table) == 0)
            apply(t, at, f, &ROWS[i]);
}

/* The limits that rollq itself enforces leave `agent`. */
static void take_limits(struct translation *t, const struct place *at, struct fields *env)
{
    struct fields agent = table_at(env, "agent");
    read_rows(t, at, &agent, "agent");
    for (size_t i = 0; i < agent.known_count; i++)
        json_object_del(agent.table, agent.known[i]);
    if (!json_object_size(agent.table))
        json_object_del(env->table, "agent");
}

static void read_env(struct translation *t, const struct place *at, struct fields *source)
{
    struct fields env = fields_table(source, "env"), taskset = fields_table(&env, "taskset");
    const char *id = fields_string(&taskset, "id", NULL), *key;
    if (!id) {
        fields_refuse(source, "env.taskset.id", "is missing; add it");
        return;
    }
    put(t, at, "id", &taskset, "id");
    struct place args = enter(at, "args");
    set_origin(t, args.path, &taskset, NULL);
    json_t *value;
    json_object_foreach (taskset.table, key, value)
        if (strcmp(key, "id") != 0)
            put(t, &args, key, &taskset, key);
    take_limits(t, at, &env);
    if (!env_id_is_hosted(id)) {
        read_table(t, at, env, "env");
        return;
    }
    json_object_del(env.table, "taskset");
    if (json_object_size(env.table))
        put(t, &args, "env", source, "env");
}

/* prime-rl's sources inherit sampling key by key, and those of evaluation not from training's, so
 * each [[env]] gets the whole of its own. */
static void read_sources(struct translation *t, const struct place *parent, struct fields *group,
                         const char *kind, const struct fields *renderer)
{
    size_t count = json_array_size(fields_list(group, "source"));
    if (!count)
        fields_refuse(group, "source", "is missing; add a [[%s.source]] with an `env.taskset.id`",
                      group->path);
    json_t *list = json_array();
    json_object_set_new(parent->table, "env", list);
    set_origin(t, place_of(parent, "env", NULL).path, group, "source");
    for (size_t i = 0; i < count && !group->err->kind; i++) {
        struct fields source = fields_item(group, "source", i);
        char step[32];
        snprintf(step, sizeof step, "env[%zu]", i);
        json_array_append_new(list, json_object());
        struct place at = place_of(parent, step, json_array_get(list, i));
        read_table(t, &at, table_at(group, "sampling"), "sampling");
        read_rows(t, &at, &source, "source");
        read_table(t, &at, source, kind);
        if (renderer)
            read_table(t, &at, *renderer, "renderer");
        read_env(t, &at, &source);
    }
}

static bool has_gate(struct translation *t, const struct place *top, struct fields *source)
{
    struct fields curriculum = table_at(source, "curriculum");
    struct fields gates = table_at(&curriculum, "gates");
    const char *name;
    json_t *gate;
    json_object_foreach (gates.table, name, gate) {
        struct fields each = gates; /* So that the names do not pile up as known keys. */
        read_table(t, top, fields_table(&each, name), "gate");
    }
    if (json_object_size(gates.table))
        set_origin(t, "buffer.online_difficulty_filtering", &gates, NULL);
    return json_object_size(gates.table);
}

/* A gate belongs to a source, and our filter to the run. */
static void read_gates(struct translation *t, const struct place *top, struct fields *train)
{
    bool is_filtered = false;
    for (size_t i = 0; i < json_array_size(fields_list(train, "source")); i++) {
        struct fields source = fields_item(train, "source", i);
        bool is_gated = has_gate(t, top, &source);
        if (i && is_gated != is_filtered)
            fields_refuse(&source, "curriculum.gates",
                          "differs from the first source's, and rollq filters the groups of all "
                          "sources or of none; give each a gate, or remove them");
        is_filtered = is_gated;
    }
    if (is_filtered)
        json_object_set_new(enter(top, "buffer").table, "online_difficulty_filtering", json_true());
}

/* [rollq] holds keys of our own shape. */
static void lay_over(struct translation *t, const struct place *at, struct fields *own)
{
    const char *key;
    json_t *value;
    json_object_foreach (own->table, key, value) {
        if (!json_is_object(value)) {
            put(t, at, key, own, key);
            continue;
        }
        struct fields each = *own, inside = fields_table(&each, key);
        struct place child = enter(at, key);
        set_origin(t, child.path, own, key);
        lay_over(t, &child, &inside);
    }
}

static void fill_defaults(struct translation *t, const struct place *top)
{
    for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++) {
        const char *name = DEFAULTS[i].key;
        struct place at = enter_up_to(*top, &name);
        if (!at.table || json_object_get(at.table, name))
            continue;
        json_object_set_new(t->origins, DEFAULTS[i].key, json_string(DEFAULTS[i].origin));
        if (DEFAULTS[i].value)
            json_object_set_new(at.table, name,
                                json_loads(DEFAULTS[i].value, JSON_DECODE_ANY, NULL));
    }
}

bool prime_rl_is_shape_of(const struct document *doc)
{
    return json_object_get(doc->root, "orchestrator") ||
           (json_is_object(json_object_get(doc->root, "model")) &&
            !json_object_get(doc->root, "env"));
}

bool prime_rl_translate(struct document *doc, struct buf unused[USE_COUNT], struct error *err)
{
    struct translation t = {.origins = json_object(), .noticed = json_object(), .unused = unused};
    struct place top = {.table = json_object()};
    struct fields file = fields_of_document(doc, err);
    read_table(&t, &top, file, "");

    struct fields orchestrator = fields_table(&file, "orchestrator");
    struct fields train = fields_table(&orchestrator, "train");
    struct fields eval = table_at(&orchestrator, "eval");
    struct fields renderer = table_at(&orchestrator, "renderer");
    struct fields own = fields_table(&file, "rollq");
    read_sources(&t, &top, &train, "train.source", &renderer);
    read_gates(&t, &top, &train);
    if (eval.table) {
        struct place at = enter(&top, "eval");
        read_sources(&t, &at, &eval, "eval.source", NULL);
    }
    lay_over(&t, &top, &own);
    fill_defaults(&t, &top);

    json_decref(t.noticed);
    json_decref(doc->root);
    doc->root = top.table;
    doc->origins = t.origins;
    return !err->kind;
}
