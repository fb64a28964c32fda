/* Example in, scored group out. The engine starts each group's rollouts as slots come free, has
 * them scored together and closes their episodes. It knows nothing of ZeroMQ or Redis. */
#pragma once

#include "worker/engine/runner.h"

struct engine;
struct group;

struct group_progress {
    size_t running; /* Rollouts that have not ended. */
    size_t replica; /* Its number, or 0. */
};

struct engine_options {
    const struct inference *inference; /* Borrowed. */
    const char *const *headers;        /* Sent to inference servers; ends with NULL, or is NULL. */
    size_t max_rollouts;               /* At once; further ones wait their turn. */
    uint64_t outage_ms;
    const char *outage_setting;  /* As in pool_options. */
    struct totals *totals;       /* May be NULL, as may the next two. */
    struct transport *transport; /* Taken. Without one, it runs on the event loop. */
    void (*on_health_change)(void *arg);
    void *arg;
    /* Gets a group's own `arg` when its progress changes. It may be NULL, and must
     * not call the engine. */
    void (*on_progress)(void *arg, struct group_progress progress);
};

/* Reads the API key from the environment. */
struct engine *engine_new(const struct engine_options *options, struct error *err);

/* Cancels every group. The remote calls that close their episodes get 5 s. */
void engine_wind_down(struct engine *engine);
bool engine_has_wound_down(const struct engine *engine);

/* Winds down, runs the event loop until that is over, and frees it. */
void engine_finish(struct engine *engine);

/* The same without waiting. Not for use inside the engine's callbacks. */
void engine_free(struct engine *engine);

/* Must be set before the first group that asks the model. A group takes its version and salt,
 * which may be NULL, at its first request; every request names the newest model. */
void engine_set_policy(struct engine *engine, int64_t version, const char *model,
                       const char *cache_salt);

/* The run's own model, beside which any other name may be an adapter's, and the weights that
 * replies must come from. `base_model` is borrowed. */
void engine_expect_weights(struct engine *engine, const char *base_model, struct weights weights);

/* The replicas have served this run before, so an unknown model is an outage and no mistake. */
void engine_trust_model(struct engine *engine);

/* Valid during the callback. */
struct group_result {
    enum group_outcome outcome;
    const char *reason; /* Unless scored. */
    const struct job *job;
    struct rollout *const *rollouts;
    size_t count;
    int64_t version;
    const char *model;
    struct effort effort;
};

/* Called once, later, unless the group is cancelled. It may start and cancel other groups. */
typedef void (*group_done_fn)(void *arg, const struct group_result *result);

/* Copies `job` and takes a reference to its example; the rest of it must outlive the engine, except
 * that its completion need only last until the callback. */
struct group *engine_start(struct engine *engine, const struct job *job, size_t size,
                           group_done_fn on_done, void *arg);
void engine_cancel(struct group *group);

struct group_progress engine_progress(const struct group *group);

struct upstreams *engine_upstreams(struct engine *engine);
