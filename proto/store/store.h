/* The door to a run in Redis. Only this folder builds keys and commands or reads replies, and its
 * headers give typed values:
 *
 *   create.h   putting a run in          state.h    its hash, totals and open tasks
 *   owner.h    what a broker does to it  streams.h  its groups and its ledger
 *   commit.h   how a worker ends a task  series.h   its figures, and diagnosis.h their findings
 *   search.h   finding its groups        watch.h    waiting for it to change
 *   upkeep.h   keeping it bounded        accounts.h what its ledger adds up to
 *   here       connecting, a worker's reads, and rewinding
 *
 * A `store_read_` call blocks, so it is for commands. A `store_fetch_` call needs a ready client
 * and calls back once, later, with a value that is borrowed. */
#pragma once

#include "proto/store/streams.h"

/* A client that every call in this folder can use for `run`. Fails on a bad URL only. */
struct redis *store_connect(const char *url, const char *run, struct error *err);

/* Makes the client wait for the confirmations that the run asks for. */
void store_require(struct redis *redis, const struct settings *s);

/* The keys that a trainer uses, to show to the user. */
struct store_shown_keys {
    char policy[256], groups[256];
};

struct store_shown_keys store_shown_keys(const char *run);

/* `bytes` is empty if there is no such thing, and NULL if the connection was lost or Redis refused.
 * `refusal` is NULL unless it refused. */
typedef void (*store_bytes_fn)(void *arg, const struct span *bytes, const char *refusal);

/* What store_upload_env was given. */
void store_fetch_env(struct redis *redis, const char *run, const struct source *source,
                     store_bytes_fn on_bytes, void *arg);

/* As JSON. */
void store_fetch_example(struct redis *redis, const char *run, const struct source *source,
                         uint32_t example, store_bytes_fn on_bytes, void *arg);

/* A group's record, by the two numbers of its ID. For an evaluation they are instead the time in
 * the ID of its entry or of its ledger entry, and its seq. */
void store_fetch_group(struct redis *redis, const char *run, enum group_stream stream,
                       const int64_t id[2], store_bytes_fn on_bytes, void *arg);

/* The callback takes `settings`, or gets NULL and `err`. It is not called if the connection is
 * lost. `run` must last until then. */
typedef void (*store_settings_fn)(void *arg, struct settings *settings, const struct error *err);
void store_fetch_settings(struct redis *redis, const char *run, store_settings_fn on_settings,
                          void *arg);

/* Blocks. `step` is as the user typed it, or NULL to finish a rewind that was interrupted. Returns
 * the new generation, or -1 on failure. */
int64_t store_rewind(struct redis *redis, const struct settings *s, const char *step,
                     struct error *err);
