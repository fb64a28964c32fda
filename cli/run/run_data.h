/* A run's examples and environments: loaded from files, fingerprinted, and frozen into Redis. */
#pragma once

#include "base/net/redis.h"
#include "cli/run/run_file.h"
#include "cli/run/spool.h"
#include "proto/settings_change.h"

struct run_data {
    struct frozen_source {
        struct buf env;
        struct spool examples; /* One line of JSON each. */
        uint32_t count;
    } sources[SETTINGS_MAX_SOURCES];
};

/* Completes the sources in `file->settings`. With `local_only` it skips those that would need a
 * download, and the settings stay incomplete. `data` starts as {0}; free it whatever the result. */
bool run_data_load(struct run_data *data, struct run_file *file, bool local_only,
                   struct error *err);

/* Before a stored run's services are checked: each environment keeps its choice of service. */
bool run_data_recall(const struct run_file *file, const struct settings *stored,
                     struct redis *redis, struct error *err);

/* As run_data_load, for resuming the run that `resumed` pairs the file with, and checks the
 * services too. Data or a service that is away gets a warning, and what it would have given comes
 * from Redis. */
bool run_data_reload(struct run_data *data, struct run_file *file,
                     const struct settings_change *resumed, struct redis *redis, struct error *err);

/* Stores what the file has and `stored` lacks, which is everything if that is NULL. `source_of`
 * is as in settings_change.h, or NULL too. Nothing is deleted, as a broker may still need it. */
bool run_data_upload(const struct run_data *data, const struct run_file *file,
                     const struct settings *stored, const struct settings *wanted,
                     const size_t *source_of, struct redis *redis, struct error *err);

void run_data_free(struct run_data *data);
