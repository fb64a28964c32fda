/* Reads a run file: the union of the old and new `prime rl run` schemas, and our own tables.
 * proto/settings.def has the keys; here are the rules that join several, and the overrides. */
#pragma once

#include "cli/common/flags.h"
#include "envs/env.h"
#include "proto/settings.h"
#include "proto/settings_table.h"

/* What the command line says, which wins over the file. */
struct run_overrides {
    const char *name, *model, *redis_url;
    struct flag_list base_urls;
    bool no_trainer;
};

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
    const char *redis_url;        /* From [redis], or NULL. */
    const char *bind;             /* From [broker], or NULL. */
    struct buf unused[USE_COUNT]; /* Accepted but not acted on, for the notice. */
};

/* Opens the environments, but loads no data. Free `file` whatever the result. */
bool run_file_read(struct run_file *file, const char *path, const struct run_overrides *overrides,
                   struct error *err);
void run_file_free(struct run_file *file);

/* Names the keys that have no effect here, and settings that a trainer could trip over. */
void run_file_log_notices(const struct run_file *file);
