/* What the engine's two halves share. engine.c keeps groups and slots; runner.c makes and retries
 * the requests of one rollout. */
#pragma once

#include "base/list.h"
#include "base/net/loop.h"
#include "base/rng.h"
#include "worker/engine/engine.h"
#include "worker/engine/remote.h"

struct policy {
    int64_t version;
    char *model, *cache_salt;
    uint64_t renamings;
};

struct engine {
    struct engine_options options;
    char **headers;
    struct http_client *http;
    struct endpoints *endpoints;
    struct remotes *remotes;
    struct policy policy;
    struct list groups;
    struct list waiting; /* For a slot. */
    struct list parked;  /* For an endpoint, or for the verdict on one. */
    struct timer *unpark;
    size_t active;
    struct rng jitter;
    uint64_t next_retry_log_ms;
};

/* A rollout and the request that is being made for it. */
struct runner {
    struct rollout rollout;
    struct list link;
    struct group *group;
    bool active;
    struct http_transfer *transfer;
    struct remote_call *call;
    struct timer *pause;
    struct endpoint *asked;
    uint64_t asked_ms;
    uint64_t renamings_when_asked;
    bool model_unknown;
    unsigned failures; /* In a row. */
    unsigned outages;  /* That began with its request under way, since its last answer. */
    char *last_failure;
    uint64_t answers_at_failure, outages_at_failure; /* Of `asked`. */
};

struct group {
    struct list link;
    struct engine *engine;
    struct job job;
    struct buf opening;
    struct endpoint *endpoint;
    struct policy policy; /* As it was at the first request. */
    struct request first; /* Which all its rollouts share, while the model keeps its name. */
    struct group_effort effort;
    group_done_fn on_done;
    void *arg;
    size_t size, unscored;
    struct rollout **rollouts;
    struct runner runners[];
};

void policy_set(struct policy *p, int64_t version, const char *model, const char *salt);

/* Starts waiting rollouts while there is room. */
void engine_fill_slots(struct engine *engine);

/* `to` may be NULL. */
void group_move(struct group *g, struct endpoint *to);

/* Reports the group and frees it, with its runners. */
void group_end(struct group *g, enum group_outcome outcome, const char *reason);

/* Makes the request that the rollout needs, or parks it, or ends its group. */
void runner_proceed(struct runner *r);

/* Cancels whatever it is waiting for, and gives up its slot. */
void runner_halt(struct runner *r);
