/* A run's settings, as stored in Redis and read by broker, workers and tools.
 *
 * The fields are the rows of settings.def. The JSON form is complete: defaults are filled in when
 * the run file is read. What may change on resume is in its `tuning` table, but for `env_key`. */
#pragma once

#include <stdint.h>

#include "base/json.h"

enum { SETTINGS_MAX_SOURCES = 192, SETTINGS_MAX_GROUP = 1024 };

enum source_kind { SOURCE_TRAIN, SOURCE_EVAL, SOURCE_VAL, SOURCE_KINDS };

extern const char *const SOURCE_KIND_NAMES[SOURCE_KINDS + 1];

/* The C type of each setting_type. A setting that is unset is 0 or NULL. */
#define SETTING_FIELD(type, field, ...) SETTING_FIELD_##type field;
#define SETTING_FIELD_INT int64_t
#define SETTING_FIELD_U32 uint32_t
#define SETTING_FIELD_U64 uint64_t
#define SETTING_FIELD_REAL double
#define SETTING_FIELD_SECONDS uint64_t
#define SETTING_FIELD_BOOL bool
#define SETTING_FIELD_TEXT const char *
#define SETTING_FIELD_NUMBER json_t *
#define SETTING_FIELD_TABLE json_t *
#define SETTING_FIELD_ANY json_t *

/* One [[env]] or [[eval.env]], or the validation of an [[env]]. */
struct source {
    enum source_kind kind;
#define SOURCE SETTING_FIELD
#include "proto/settings.def"
};

struct round_plan {
    int64_t size; /* Groups in a round; 0 when there are no rounds. */
#define ROUNDS SETTING_FIELD
#include "proto/settings.def"
};

/* How to reach the inference servers. */
struct inference {
#define INFERENCE SETTING_FIELD
#include "proto/settings.def"
};

struct settings {
    json_t *json;    /* Owns every pointer below. */
    char run_id[33]; /* Of the stored run that these belong to, or empty. */
#define RUN SETTING_FIELD
#include "proto/settings.def"
    struct inference inference;
    struct source sources[SETTINGS_MAX_SOURCES];
    size_t source_count;
    struct round_plan rounds[SOURCE_KINDS];
};

/* From the stored form. */
struct settings *settings_parse(struct span text, struct error *err);
void settings_free(struct settings *s);

/* For a new run, from what its run file says. With tokens, unset sampling becomes neutral. */
struct settings *settings_new(const json_t *wanted, struct error *err);

/* For a run that goes on: `stored`, with what may change taken from `wanted`. Any other difference
 * is an error that names it. What a source's data determines is compared only if `wanted` has it.
 */
struct settings *settings_resume(const struct settings *stored, const json_t *wanted,
                                 struct error *err);

/* Letters, digits, '.', '_' and '-'. */
bool settings_check_name(const char *name, struct error *err);

static inline int64_t settings_total_groups(const struct settings *s)
{
    return (s->max_steps - s->start_step) * s->groups_per_step;
}

/* The last step that `delivered` groups fill. */
static inline int64_t settings_full_step(const struct settings *s, int64_t delivered)
{
    return s->start_step + delivered / s->groups_per_step;
}
