/* A run's settings, as stored in Redis and read by broker, workers and tools.
 *
 * The JSON form is complete: defaults are filled in when the run file is read. Everything outside
 * its `tuning` table shapes the data, and is fixed for the life of the run. The exception is a
 * source's `env_key`, which also covers how services are reached; `env_fingerprint` does not. */
#pragma once

#include <stdint.h>

#include "base/json.h"

enum { SETTINGS_MAX_SOURCES = 192, SETTINGS_MAX_GROUP = 1024 };

enum source_kind { SOURCE_TRAIN, SOURCE_EVAL, SOURCE_VAL, SOURCE_KINDS };

extern const char *const SOURCE_KIND_NAMES[SOURCE_KINDS + 1];

/* One [[env]] or [[eval.env]], or the validation of an [[env]]. */
struct source {
    enum source_kind kind;
    const char *name;
    const char *env_key;        /* A digest of the frozen environment, under which it is stored. */
    const char *examples_print; /* Likewise for the examples. */
    uint32_t example_count;
    uint32_t group_size;
    uint32_t max_turns;
    double ratio;
    json_t *sampling;          /* Sent with every request. */
    json_t *truncation_reward; /* A number, or NULL to score a truncated rollout as usual. */
};

struct round_plan {
    int64_t interval; /* In steps. */
    int64_t size;     /* Groups in a round; 0 when there are no rounds. */
    bool at_start;
    bool blocking;
};

/* How to reach the inference servers. */
struct inference {
    json_t *base_urls;
    const char *api_key_var;
    const char *ca_file; /* May be NULL. */
    uint64_t timeout_ms;
    uint32_t max_retries;
    uint64_t max_reply_bytes;
};

struct settings {
    json_t *json; /* Owns every pointer below. */
    const char *name;
    const char *model;
    uint64_t seed;
    int64_t start_step;
    int64_t groups_per_step;
    int64_t max_off_policy_steps;
    bool paced; /* False under --no-trainer. */
    bool tokens;
    bool filter_groups;
    bool scale_advantages;
    const char *logprob_mode;
    struct source sources[SETTINGS_MAX_SOURCES];
    size_t source_count;
    struct round_plan rounds[SOURCE_KINDS];

    /* Tuning. */
    int64_t max_steps;
    int64_t max_async_level;
    int64_t max_inflight_rollouts;
    double oversampling_factor;
    int64_t keep_steps;
    int64_t max_stream_bytes;
    int64_t max_filtered_in_a_row;
    uint64_t lease_ms;
    uint64_t outage_ms;
    struct inference inference;
};

/* Takes its own reference to `json`. */
struct settings *settings_from_json(json_t *json, struct error *err);
struct settings *settings_parse(struct span text, struct error *err);
void settings_free(struct settings *s);

/* Earlier releases could give two sources one name, which no run file can now ask for. Such a run
 * goes on under its stored names, because its streams hold them. */
void settings_keep_clashing_names(const struct settings *stored, struct settings *wanted);

/* Whether a run created with `stored` may go on under `wanted`. The error names the difference. */
bool settings_compatible(const struct settings *stored, const struct settings *wanted,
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
