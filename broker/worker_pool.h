/* The broker's side of the conversation in proto/wire.h: its socket, and the workers on it. */
#pragma once

#include "base/net/curve.h"
#include "broker/scheduler.h"

enum { WORKER_POOL_MAX_SIZE = 65536 };

struct worker_pool;

struct worker_pool_options {
    const char *address;
    const struct curve_keys *keys; /* May be NULL. */
    struct wire_message welcome;   /* Its strings are borrowed. */
    void (*on_news)(void *arg);    /* There may be credit, or new ledger entries. */
    void *arg;
};

struct worker_pool *worker_pool_open(const struct worker_pool_options *options, struct error *err);
void worker_pool_free(struct worker_pool *pool);

const char *worker_pool_address(const struct worker_pool *pool);

/* The command that starts a worker for this broker, with capitals for what the user must fill in.
 */
const char *worker_pool_join_command(const struct worker_pool *pool);

/* Forgets every worker, and asks them to introduce themselves to `scheduler`. With NULL, nobody
 * is served. */
void worker_pool_attach(struct worker_pool *pool, struct scheduler *scheduler);

/* Tells every worker, if it is news. */
void worker_pool_set_policy(struct worker_pool *pool, int64_t generation, int64_t version,
                            struct span model, bool is_labelled);

/* Tells every worker, now and as it joins. */
void worker_pool_set_replicas(struct worker_pool *pool, struct span list);

void worker_pool_beat(struct worker_pool *pool);
void worker_pool_send(struct worker_pool *pool, struct member *worker,
                      const struct wire_message *message);

/* For the scheduler's `dismiss`. */
void worker_pool_forget(struct worker_pool *pool, struct member *worker);

/* From now until the next worker_pool_attach, everyone is told that the run is over. */
void worker_pool_end(struct worker_pool *pool, bool failed, const char *reason);

/* Workers that have not left. */
size_t worker_pool_size(const struct worker_pool *pool);

/* Calls back for each worker, with the latest report that it sent. */
void worker_pool_visit(const struct worker_pool *pool,
                       void (*visit)(void *arg, const struct member *worker, struct span report),
                       void *arg);

/* As in set_aside.h; NULL for a `pool` of NULL. Borrowed until the loop's next turn. */
json_t *worker_pool_set_aside(struct worker_pool *pool);

/* Messages that were dropped as unreadable. */
uint64_t worker_pool_malformed(const struct worker_pool *pool);
