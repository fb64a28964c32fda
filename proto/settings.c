#include "proto/settings.h"

#include "base/log.h"
#include "proto/sampling.h"
#include "proto/settings_table.h"

enum { MAX_NAME_BYTES = 128 };

const char *const SOURCE_KIND_NAMES[] = {"train", "eval", "val", NULL};

static void set_field(const struct setting *row, void *field, json_t *value)
{
    switch (row->type) {
    case SETTING_INT:
    case SETTING_U64:
        *(int64_t *)field = json_integer_value(value);
        break;
    case SETTING_U32:
        *(uint32_t *)field = (uint32_t)json_integer_value(value);
        break;
    case SETTING_REAL:
    case SETTING_FACTOR:
        *(double *)field = json_number_value(value);
        break;
    case SETTING_SECONDS:
        *(uint64_t *)field = (uint64_t)(1000 * json_number_value(value));
        break;
    case SETTING_BOOL:
        *(bool *)field = json_is_true(value);
        break;
    case SETTING_TEXT:
        *(const char **)field = json_string_value(value);
        break;
    case SETTING_COUNT:
    case SETTING_SWITCH:
    case SETTING_NUMBER:
    case SETTING_TEXTS:
    case SETTING_LIST:
    case SETTING_TABLE:
    case SETTING_SECTION:
    case SETTING_ANY:
        *(json_t **)field = value;
        break;
    }
}

/* Fills `structure`, which is that of `owner`, and closes `f`. */
static void read_fields(struct fields f, enum setting_owner owner, bool tuning, void *structure)
{
    for (const struct setting *row = SETTINGS; row->key; row++) {
        if (row->owner != owner || setting_is_tuning(row) != tuning)
            continue;
        if (row->fallback == SETTING_COMPUTED)
            fields_require(&f, setting_name(row));
        set_field(row, (char *)structure + row->offset, setting_get(row, &f));
    }
    fields_close(&f);
}

static struct settings *from_json_take(json_t *json, struct error *err)
{
    struct settings *s = mem_new(1, sizeof *s);
    s->json = json;
    struct error problem = {0};
    struct fields f = fields_of_json(json, "", &problem);
    for (int kind = SOURCE_EVAL; kind < SOURCE_KINDS; kind++) {
        struct fields rounds = fields_table(&f, SOURCE_KIND_NAMES[kind]);
        s->rounds[kind].interval = 1;
        if (rounds.table)
            read_fields(rounds, OWNER_ROUNDS, false, &s->rounds[kind]);
    }
    size_t count = json_array_size(fields_list(&f, "sources"));
    for (; s->source_count < count && s->source_count < SETTINGS_MAX_SOURCES; s->source_count++) {
        struct source *source = &s->sources[s->source_count];
        struct fields item = fields_item(&f, "sources", s->source_count);
        source->kind =
            (enum source_kind)fields_choice(&item, "kind", SOURCE_KIND_NAMES, SOURCE_TRAIN);
        read_fields(item, OWNER_SOURCE, false, source);
        if (source->kind != SOURCE_TRAIN)
            s->rounds[source->kind].size += source->example_count;
    }
    read_fields(fields_table(&f, "tuning"), OWNER_RUN, true, s);
    read_fields(f, OWNER_RUN, false, s);
    if (!s->max_inflight_rollouts)
        s->max_inflight_rollouts = INT64_MAX;
    if (!problem.kind)
        return s;
    error_set(err, ERROR_INVALID,
              "the run's stored settings cannot be read (%s); use the rollq release that made it",
              problem.text);
    settings_free(s);
    return NULL;
}

struct settings *settings_parse(struct span text, struct error *err)
{
    json_t *json = json_parse(text, err);
    if (!json)
        error_add_context(err, "the run's stored settings cannot be read");
    return json ? from_json_take(json, err) : NULL;
}

void settings_free(struct settings *s)
{
    if (s)
        json_decref(s->json);
    free(s);
}

struct settings *settings_new(const json_t *wanted, struct error *err)
{
    json_t *json = json_deep_copy(wanted), *source;
    size_t index;
    json_array_foreach (json_object_get(json, "sources"), index, source)
        if (json_is_true(json_object_get(json, "tokens")))
            sampling_add_neutral(json_object_get(source, "sampling"), NULL);
    return from_json_take(json, err);
}

static bool refuse_change(const char *name, const json_t *was, const json_t *is, struct error *err)
{
    struct buf values = {0};
    for (int i = 0; i < 2; i++) {
        const json_t *value = i ? is : was;
        buf_add_text(&values, i ? " and is now " : " was ");
        if (value)
            json_write(&values, value);
        else
            buf_add_text(&values, "unset");
    }
    error_set(err, ERROR_INVALID, "%s%s", name, values.data);
    buf_free(&values);
    return false;
}

/* Takes what may change from `wanted` into `stored`, and refuses any other difference. */
static bool resume_fields(enum setting_owner owner, json_t *stored, json_t *wanted,
                          struct error *err)
{
    struct fields before = fields_of_json(stored, "", err);
    for (const struct setting *row = SETTINGS; row->key; row++) {
        const char *name = setting_name(row);
        json_t *is = json_object_get(wanted, name);
        if (row->owner != owner || setting_is_tuning(row) || (!is && row->use == USE_DERIVED))
            continue;
        json_t *was = setting_get(row, &before);
        if (row->resume == RESUME_MAY_CHANGE)
            json_object_set(stored, name, is);
        else if (row->resume == RESUME_ONCE_IGNORED && is && !was)
            log_warning("%s has no effect on this run, which was made without it; start a new run "
                        "with --name to apply it",
                        row->key);
        else if (row->is_digest && !json_same(was, is))
            return error_invalid(err, "the data, the code or the arguments have changed");
        else if (!json_same(was, is))
            return refuse_change(row->label ? row->label : name, was, is, err);
    }
    return true;
}

static bool has_clashing_names(const struct settings *s)
{
    for (const struct source *a = s->sources; a < s->sources + s->source_count; a++)
        for (const struct source *b = s->sources; b < a; b++)
            if (a->kind == b->kind && strcmp(a->name, b->name) == 0)
                return true;
    return false;
}

static bool resume_source(const struct settings *s, json_t *stored, json_t *wanted,
                          struct error *err)
{
    /* A run from before there were neutral values goes on without them. */
    json_t *was = json_object_get(stored, "sampling"), *is = json_object_get(wanted, "sampling");
    if (s->tokens)
        sampling_add_neutral(is, was);
    const char *key = sampling_difference(was, is);
    if (key)
        return refuse_change(key, json_object_get(was, key), json_object_get(is, key), err);
    json_object_set(wanted, "sampling", was);

    /* Earlier releases could give two sources one name, which no run file can now ask for. Such a
     * run goes on under its stored names, because its streams hold them. */
    if (has_clashing_names(s))
        json_object_set(wanted, "name", json_object_get(stored, "name"));
    was = json_object_get(stored, "kind"), is = json_object_get(wanted, "kind");
    return (json_same(was, is) || refuse_change("kind", was, is, err)) &&
           resume_fields(OWNER_SOURCE, stored, wanted, err);
}

/* Changes both tables. */
static bool resume(const struct settings *s, json_t *stored, json_t *wanted, struct error *err)
{
    json_object_set(stored, "tuning", json_object_get(wanted, "tuning"));
    if (!resume_fields(OWNER_RUN, stored, wanted, err))
        return false;
    for (int kind = SOURCE_EVAL; kind < SOURCE_KINDS; kind++) {
        const char *name = SOURCE_KIND_NAMES[kind];
        json_t *was = json_object_get(stored, name), *is = json_object_get(wanted, name);
        if (!was != !is)
            return error_invalid(err, "[%s] has been %s", name, is ? "added" : "removed");
        if (was && !resume_fields(OWNER_ROUNDS, was, is, err))
            return error_invalid(err, "%s, in [%s]", err->text, name);
    }
    json_t *was = json_object_get(stored, "sources"), *is = json_object_get(wanted, "sources");
    if (json_array_size(is) != s->source_count)
        return error_invalid(err,
                             "[[env]] and [[eval.env]] was a list of %zu and is now a list of %zu",
                             s->source_count, json_array_size(is));
    for (size_t i = 0; i < s->source_count; i++)
        if (!resume_source(s, json_array_get(was, i), json_array_get(is, i), err))
            return error_invalid(err, "%s, in the environment %s", err->text, s->sources[i].name);
    return true;
}

struct settings *settings_resume(const struct settings *stored, const json_t *wanted,
                                 struct error *err)
{
    json_t *json = json_deep_copy(stored->json), *copy = json_deep_copy(wanted);
    bool ok = resume(stored, json, copy, err);
    json_decref(copy);
    if (ok) {
        struct settings *s = from_json_take(json, err);
        if (s)
            s->origin = stored->origin;
        return s;
    }
    json_decref(json);
    error_set(err, ERROR_INVALID,
              "the run \"%s\" exists and cannot be resumed: %s; undo the change, or start a new "
              "run with --name",
              stored->name, err->text);
    return NULL;
}

bool settings_check_name(const char *name, struct error *err)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    /* The name is also a folder under outputs/, so it must be more than dots. */
    if (name[length] || length > MAX_NAME_BYTES || length == strspn(name, "."))
        return error_invalid(err,
                             "\"%s\" cannot name a run; use up to %d letters, digits, '.', '_' "
                             "and '-'",
                             name, MAX_NAME_BYTES);
    return true;
}
