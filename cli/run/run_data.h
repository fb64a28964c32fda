/* A run's examples and environments: loaded from files, fingerprinted, and frozen into Redis. */
#pragma once

#include "base/net/redis.h"
#include "cli/run/run_file.h"

struct run_data {
    struct frozen_source {
        struct buf env;
        struct buf examples; /* One line of JSON each. */
        uint32_t count;
    } sources[SETTINGS_MAX_SOURCES];
};

/* Completes the sources in `file->settings`. With `local_only` it skips those that would need a
 * download, and the settings stay incomplete. `data` starts as {0}; free it whatever the result. */
bool run_data_load(struct run_data *data, struct run_file *file, bool local_only,
                   struct error *err);

/* The same for resuming `stored`, which must have as many sources, and checks the services too.
 * Data or a service that is away gets a warning, and what it would have given comes from Redis. */
bool run_data_reload(struct run_data *data, struct run_file *file, const struct settings *stored,
                     struct redis *redis, struct error *err);

bool run_data_upload(const struct run_data *data, const struct settings *settings,
                     struct redis *redis, struct error *err);

/* On resuming under compatible settings: stores each environment whose services are now reached in
 * another way. The old one stays, as a broker that still serves may need it. */
bool run_data_update(const struct run_data *data, const struct settings *stored,
                     const struct settings *wanted, struct redis *redis, struct error *err);

void run_data_free(struct run_data *data);
