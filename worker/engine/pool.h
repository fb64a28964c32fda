/* Upstreams that can stand in for each other: the inference replicas, or one service alone. The
 * pool says which gets work and when none can. call.h makes requests of it, and checkup.h probes
 * it. */
#pragma once

#include "base/list.h"
#include "base/rng.h"
#include "proto/wire.h"
#include "worker/engine/health.h"
#include "worker/engine/transport.h"

/* The length of a reply, in tokens. */
struct extent {
    uint64_t output, total;
};

struct upstream {
    struct pool *pool;
    char *url;        /* Its name: with an address, that stands in place of the host. */
    char *base_url;   /* As it was given. */
    char *call_url;   /* Where its requests go. */
    char *address;    /* As in http_request. */
    uint64_t left_ms; /* When it left the pool, or 0. It finishes what it has, and gets no more. */
    struct health health;
    char *why; /* Its last fault, in words. */

    size_t load;       /* Rollouts placed on it. */
    struct list calls; /* Under way, oldest first. */
    size_t call_count;
    uint64_t answers;
    uint64_t proof; /* The serial of the latest request or probe that it answered. */
    uint64_t heard_ms;
    uint64_t awaited_ms;   /* Unless it has been heard since then, it is asked for its listing. */
    uint64_t stalled_ms;   /* In all: the silences in which it did not even give that. */
    uint64_t kept_pace_ms; /* When it last gave an answer that took no longer than is usual. */
    uint64_t slowest_ms;   /* Of its recent answers. */
    double latency_ms;     /* A moving average. */
    struct wire_replies replies; /* Since they were last reported. */

    uint64_t context;    /* As it lists it; 0 if unknown. */
    struct extent reach; /* The most that it is known to manage. */
    struct extent cut;   /* Where it last cut a reply short. */
};

/* What a reply means. */
struct verdict {
    enum fault fault;
    bool has_follow_up; /* The call needs another request. */
    bool is_errand;     /* It was no whole generation, and says nothing of the upstream's health. */
    bool is_progress;   /* So much is kept that earlier faults no longer count. */
    struct extent extent;
};

struct pool_type {
    const char *path; /* From `url` to `call_url`, or NULL. */

    /* Writes a request that a well upstream answers. `body` is its storage. One that is `timed`
     * is long enough to show the upstream's pace. */
    void (*write_probe)(struct upstream *u, bool timed, struct buf *body, struct http_request *out);
    enum fault (*judge_probe)(struct upstream *u, const struct http_reply *reply,
                              struct error *why);

    /* Optional: a request that is answered at once however busy the upstream is. */
    void (*write_listing)(struct upstream *u, struct http_request *out);
    void (*take_listing)(struct upstream *u, struct span body);
};

/* What the pools of one engine share. */
struct pool_options {
    struct transport *transport;
    unsigned max_retries;
    uint64_t outage_ms;
    /* The setting that gave `outage_ms`. With one, a longer outage is fatal; without, the owner
     * decides. */
    const char *outage_setting;
    uint64_t *retries;
    void (*on_change)(void *arg); /* Of any upstream's state. May be NULL. */
    void *arg;
};

struct pool {
    const struct pool_type *type;
    const struct pool_options *options;
    const char *kind; /* "replica", or a service's. */
    struct upstream
        *upstreams; /* Never moves. Those that have left stay until they are replaced. */
    size_t count, capacity, present;
    size_t open_calls;
    size_t max_calls; /* At once on one upstream; 0 for any number. */

    uint64_t serial;            /* Of the last request or probe. */
    uint64_t usual_ms;          /* The longest that a typical upstream needs for a request. */
    uint64_t overdue_ms;        /* A request this old has taken far longer. */
    struct list waiting;        /* Calls, for an upstream. */
    struct list paused;         /* Calls, after a fault. */
    bool can_pass[FAULT_KINDS]; /* Faults that need action, but which it has been seen without. */
    struct rng jitter;
    uint64_t next_retry_log_ms;
    uint64_t returned_ms; /* When one last became well while none was. */

    /* Private. */
    size_t next; /* Where the search starts, so that ties rotate. */
    const struct upstream *last_out;
    uint64_t outage_start_ms;
};

void pool_init(struct pool *pool, const struct pool_type *type, const struct pool_options *options,
               const char *kind, size_t capacity);
void pool_free(struct pool *pool);

/* `address` may be NULL. Returns NULL if there is no room. */
struct upstream *pool_add(struct pool *pool, const char *url, const char *address);
void pool_remove(struct upstream *u);

/* Over those that have not left. */
#define pool_foreach(u, pool)                                                                      \
    for (struct upstream * (u) = (pool)->upstreams; (u) < (pool)->upstreams + (pool)->count;       \
         (u)++)                                                                                    \
        if (!(u)->left_ms)

static inline bool upstream_is_well(const struct upstream *u)
{
    return u->health.state == HEALTH_WELL && !u->left_ms;
}

static inline uint64_t pool_now_ms(const struct pool *pool)
{
    return pool->options->transport->now_ms();
}

/* The least loaded upstream that `suits`, or NULL. */
struct upstream *pool_pick(struct pool *pool, bool (*suits)(const struct upstream *, const void *),
                           const void *arg);

/* The least loaded that is well, other than `u`, which may be NULL. */
struct upstream *pool_pick_peer(struct pool *pool, const struct upstream *u);

bool pool_has_well(const struct pool *pool);

/* NULL while any upstream is in use; otherwise the last one that was set aside. */
const struct upstream *pool_outage(const struct pool *pool);

/* Whether no request can succeed until someone acts; then `why` says what is wrong. */
bool pool_is_lost(const struct pool *pool, struct error *why);

/* Advances its health, and logs a change. `why` may be NULL. */
void upstream_report(struct upstream *u, struct health_event event, const char *why);

/* Sets `out` to `why`, with its URL unless that is there already. */
void upstream_explain(const struct upstream *u, const char *why, struct error *out);
