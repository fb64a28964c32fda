/* Finding a run, putting a new one into Redis, and amending it. These calls block, so they are for
 * commands and not for callbacks. */
#pragma once

#include "proto/settings_change.h"
#include "proto/store/state.h"

/* An ACL may forbid INFO, and then what it tells is zero. */
struct store_server {
    int64_t max_memory; /* 0 for no limit. Of a cluster, if its nodes are like the run's. */
    bool lacks_persistence, has_cluster_replicas;
    char eviction_policy[32]; /* Empty if it evicts nothing. */
};

struct store_server store_describe_server(struct redis *redis);

struct stored_run {
    struct settings *settings; /* The caller frees it. NULL if there is no such run. */
    struct run_header header;
};

bool store_find_run(struct redis *redis, const char *run, struct stored_run *found,
                    struct error *err);

/* Data is stored under the fingerprints in `source`, so writing it twice, or at once, is harmless.
 * `lines` holds each example as a line of JSON, from number `first` on. */
bool store_upload_env(struct redis *redis, const char *run, const struct source *source,
                      struct span frozen, struct error *err);
bool store_upload_examples(struct redis *redis, const char *run, const struct source *source,
                           int64_t first, struct span lines, struct error *err);

/* Appends what store_upload_env was given. */
bool store_download_env(struct redis *redis, const char *run, const struct source *source,
                        struct buf *frozen, struct error *err);

/* Call it once the data is uploaded. Returns the settings of the run as it then stands, which are
 * another's if that was created first. The caller frees them. */
struct settings *store_create_run(struct redis *redis, const struct settings *s, struct error *err);

/* Gives the trainers of an older run today's scripts. */
bool store_renew_scripts(struct redis *redis, const struct settings *s, struct error *err);

struct amendment {
    const struct run_state *seen; /* What `change` and `cursor` were worked out from. */
    const struct settings_change *change;
    struct cursor cursor;               /* With the positions of the old rounds. */
    int64_t first_rounds[SOURCE_KINDS]; /* Of a run that had begun with the new settings. */
};

enum amend_answer {
    AMEND_FAILED,
    AMEND_DONE,
    AMEND_BUSY, /* A broker holds the run, or it is no longer as seen. */
};

/* Call it once the data is uploaded. `full_step` is the last step that stays. */
enum amend_answer store_amend_run(struct redis *redis, const struct amendment *a,
                                  int64_t *full_step, struct error *err);
