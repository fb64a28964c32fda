/* What a run file comes to once it is read. */
#pragma once

#include "envs/env.h"
#include "proto/settings.h"
#include "proto/settings_table.h"

struct run_file {
    struct document document;
    json_t *settings; /* Whole but for each source's fingerprints and number of examples. */
    json_t *tuning;   /* That table of `settings`. */
    struct planned_source {
        json_t *settings; /* Its item of the settings' `sources`. */
        struct env *env;  /* Sources with the same id and arguments share one. */
        bool owns_env;
        enum env_split split;
        int64_t max_examples; /* -1 for all. */
    } sources[SETTINGS_MAX_SOURCES];
    size_t source_count;
    char *group_key;              /* What the file calls rollouts_per_example, for messages. */
    const char *inference_table;  /* And [inference]. */
    const char *redis_url;        /* From [redis], or NULL. */
    const char *bind;             /* From [broker], or NULL. */
    json_t *wandb;                /* That table, if --wandb is given; or NULL. */
    struct buf unused[USE_COUNT]; /* Accepted but not acted on, for the notice. */
};
