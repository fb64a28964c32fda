#include "proto/settings.h"

#include "base/fields.h"

enum { MAX_NAME_BYTES = 128 };

const char *const SOURCE_KIND_NAMES[] = {"train", "eval", "val", NULL};

static int64_t whole(struct fields *f, const char *key, int64_t min)
{
    fields_require(f, key);
    return fields_int(f, key, min, min, INT64_MAX);
}

static uint32_t small(struct fields *f, const char *key, uint32_t min, uint32_t max)
{
    fields_require(f, key);
    return (uint32_t)fields_int(f, key, min, min, max);
}

static uint64_t milliseconds(struct fields *f, const char *key)
{
    fields_require(f, key);
    return (uint64_t)(1000 * fields_number(f, key, 1, 0.001, 1e9));
}

static void read_source(struct fields f, struct source *source)
{
    source->kind = (enum source_kind)fields_choice(&f, "kind", SOURCE_KIND_NAMES, SOURCE_TRAIN);
    source->name = fields_required_string(&f, "name");
    fields_required_string(&f, "env_fingerprint");
    source->env_key = fields_required_string(&f, "env_key");
    source->examples_print = fields_required_string(&f, "examples_fingerprint");
    source->example_count = small(&f, "examples", 1, UINT32_MAX);
    source->group_size = small(&f, "rollouts_per_example", 1, SETTINGS_MAX_GROUP);
    source->max_turns = small(&f, "max_turns", 1, UINT32_MAX);
    source->ratio = fields_number(&f, "ratio", 1, 0, 1e9);
    source->sampling = fields_object(&f, "sampling");
    source->truncation_reward = fields_any(&f, "truncation_reward");
    fields_close(&f);
}

static void read_rounds(struct fields f, struct round_plan *plan)
{
    plan->interval = fields_int(&f, "interval", 1, 1, INT64_MAX);
    plan->at_start = fields_bool(&f, "at_start", false);
    plan->blocking = fields_bool(&f, "blocking", false);
    fields_close(&f);
}

static void read_tuning(struct fields f, struct settings *s)
{
    s->max_steps = whole(&f, "max_steps", 1);
    s->max_async_level = whole(&f, "max_async_level", 0);
    s->max_inflight_rollouts = fields_int(&f, "max_inflight_rollouts", INT64_MAX, 1, INT64_MAX);
    s->oversampling_factor = fields_number(&f, "oversampling_factor", 1, 1, 1e3);
    s->keep_steps = whole(&f, "keep_steps", 0);
    s->max_stream_bytes = fields_int(&f, "max_stream_bytes", 0, 1, INT64_MAX);
    s->max_filtered_in_a_row = whole(&f, "max_filtered_in_a_row", 1);
    s->lease_ms = milliseconds(&f, "lease_seconds");
    s->outage_ms = milliseconds(&f, "outage_seconds");
    s->inference = (struct inference){
        .base_urls = fields_list(&f, "base_url"),
        .api_key_var = fields_required_string(&f, "api_key_var"),
        .ca_file = fields_string(&f, "ca_file", NULL),
        .timeout_ms = milliseconds(&f, "timeout_seconds"),
        .max_retries = small(&f, "max_retries", 0, UINT32_MAX),
        .max_reply_bytes = (uint64_t)whole(&f, "max_reply_bytes", 1),
    };
    fields_close(&f);
}

struct settings *settings_from_json(json_t *json, struct error *err)
{
    struct settings *s = mem_new(1, sizeof *s);
    s->json = json_incref(json);
    struct error problem = {0};
    struct fields f = fields_of_json(json, "", &problem);
    s->name = fields_required_string(&f, "name");
    s->model = fields_required_string(&f, "model");
    s->seed = (uint64_t)whole(&f, "seed", 0);
    s->start_step = whole(&f, "start_step", 0);
    s->groups_per_step = whole(&f, "groups_per_step", 1);
    s->max_off_policy_steps = whole(&f, "max_off_policy_steps", 0);
    s->paced = fields_bool(&f, "trainer", true);
    s->tokens = fields_bool(&f, "tokens", true);
    s->filter_groups = fields_bool(&f, "online_difficulty_filtering", false);
    s->scale_advantages = fields_bool(&f, "scale_advantages", false);
    s->logprob_mode = fields_required_string(&f, "logprob_mode");
    for (int kind = SOURCE_EVAL; kind < SOURCE_KINDS; kind++)
        read_rounds(fields_table(&f, SOURCE_KIND_NAMES[kind]), &s->rounds[kind]);
    size_t count = json_array_size(fields_list(&f, "sources"));
    for (; s->source_count < count && s->source_count < SETTINGS_MAX_SOURCES; s->source_count++) {
        struct source *source = &s->sources[s->source_count];
        read_source(fields_item(&f, "sources", s->source_count), source);
        if (source->kind != SOURCE_TRAIN)
            s->rounds[source->kind].size += source->example_count;
    }
    read_tuning(fields_table(&f, "tuning"), s);
    if (fields_close(&f))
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

static void describe(struct buf *out, const json_t *value)
{
    if (!value)
        buf_add_text(out, "unset");
    else if (json_is_array(value))
        buf_printf(out, "a list of %zu", json_array_size(value));
    else
        json_write(out, value);
}

static void explain(struct buf *out, const char *key, json_t *stored, json_t *wanted);

static void explain_tables(struct buf *out, json_t *stored, json_t *wanted)
{
    json_t *keys = json_copy(stored);
    json_object_update_missing(keys, wanted);
    json_object_del(keys, "tuning");
    json_object_del(keys, "env_key");
    const char *key;
    json_t *unused;
    json_object_foreach (keys, key, unused)
        if (!out->size)
            explain(out, key, json_object_get(stored, key), json_object_get(wanted, key));
    json_decref(keys);
}

/* Describes the first difference, if there is one. */
static void explain(struct buf *out, const char *key, json_t *stored, json_t *wanted)
{
    if (json_equal(stored, wanted) || (!stored && !wanted))
        return;
    if (json_is_object(stored) && json_is_object(wanted)) {
        explain_tables(out, stored, wanted);
    } else if (strcmp(key, "sources") == 0 && json_array_size(stored) == json_array_size(wanted)) {
        for (size_t i = 0; i < json_array_size(stored) && !out->size; i++) {
            explain_tables(out, json_array_get(stored, i), json_array_get(wanted, i));
            if (out->size)
                buf_printf(out, ", in the environment %s",
                           json_text_at(json_array_get(stored, i), "name"));
        }
    } else if (strstr(key, "_fingerprint")) {
        buf_add_text(out, "the data or the arguments have changed");
    } else {
        static const char *const SPOKEN[][2] = {
            {"groups_per_step", "batch_size / rollouts_per_example"},
            {"sources", "[[env]] and [[eval.env]]"},
            {"trainer", "pacing by a trainer (see --no-trainer)"},
            {"examples", "the number of examples"},
        };
        for (size_t i = 0; i < COUNT_OF(SPOKEN); i++)
            key = strcmp(key, SPOKEN[i][0]) == 0 ? SPOKEN[i][1] : key;
        buf_printf(out, "%s was ", key);
        describe(out, stored);
        buf_add_text(out, " and is now ");
        describe(out, wanted);
    }
}

static bool has_clashing_names(const struct settings *s)
{
    for (const struct source *a = s->sources; a < s->sources + s->source_count; a++)
        for (const struct source *b = s->sources; b < a; b++)
            if (a->kind == b->kind && strcmp(a->name, b->name) == 0)
                return true;
    return false;
}

void settings_keep_clashing_names(const struct settings *stored, struct settings *wanted)
{
    if (stored->source_count != wanted->source_count || !has_clashing_names(stored))
        return;
    for (size_t i = 0; i < wanted->source_count; i++) {
        json_t *source = json_array_get(json_object_get(wanted->json, "sources"), i);
        json_object_set_new(source, "name", json_string(stored->sources[i].name));
        wanted->sources[i].name = json_text_at(source, "name");
    }
}

bool settings_compatible(const struct settings *stored, const struct settings *wanted,
                         struct error *err)
{
    struct buf difference = {0};
    explain_tables(&difference, stored->json, wanted->json);
    bool same = difference.size == 0;
    if (!same)
        error_set(err, ERROR_INVALID,
                  "the run \"%s\" exists and cannot be resumed: %s; undo the change, or start a "
                  "new run with --name",
                  stored->name, difference.data);
    buf_free(&difference);
    return same;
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
