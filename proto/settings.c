#include "proto/settings.h"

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

/* They have no effect then, and workers of the first release would refuse them. */
static void drop_fractions_without_pools(json_t *json)
{
    if (json_object_get(json, "easy_threshold") || json_object_get(json, "hard_threshold"))
        return;
    json_object_del(json_object_get(json, "tuning"), "easy_fraction");
    json_object_del(json_object_get(json, "tuning"), "hard_fraction");
}

struct settings *settings_from_json(json_t *json, struct error *err)
{
    struct settings *s = mem_new(1, sizeof *s);
    s->json = json_incref(json);
    drop_fractions_without_pools(json);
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
        if (source->kind != SOURCE_TRAIN && !source->retired)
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
    struct settings *s = json ? settings_from_json(json, err) : NULL;
    json_decref(json);
    return s;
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
    struct settings *s = settings_from_json(json, err);
    json_decref(json);
    return s;
}

int64_t settings_interval(const struct settings *s, size_t index)
{
    const struct source *source = &s->sources[index];
    if (source->kind == SOURCE_TRAIN)
        return 1;
    return source->retired ? source->last_interval : s->rounds[source->kind].interval;
}

size_t settings_namesake(const struct settings *s, size_t index)
{
    size_t heir = index;
    for (size_t i = 0; s->sources[heir].retired && i < s->source_count; i++)
        if (source_is_namesake(&s->sources[i], &s->sources[index]))
            heir = i;
    return heir;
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
