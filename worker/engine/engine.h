/* Example in, scored group out. The engine makes the requests that rollouts need, and retries
 * them. It knows nothing of ZeroMQ or Redis. */
#pragma once

#include "proto/settings.h"
#include "worker/engine/endpoints.h"
#include "worker/engine/rollout.h"

struct engine;
struct group;

struct engine_options {
    const struct inference *inference; /* Borrowed. */
    const char *const *headers;        /* Sent to inference servers; ends with NULL, or is NULL. */
    size_t max_rollouts;               /* At once; further ones wait their turn. */
    void (*on_health_change)(void *arg); /* Look at endpoints_outage. May be NULL. */
    void *arg;
};

/* Reads the API key from the environment. */
struct engine *engine_new(const struct engine_options *options, struct error *err);

/* Cancels every group. Not for use inside a callback. */
void engine_free(struct engine *engine);

/* Must be set before the first group. A group takes its version and salt, which may be NULL, at
 * its first request; every request names the newest model. */
void engine_set_policy(struct engine *engine, int64_t version, const char *model,
                       const char *cache_salt);

enum group_outcome {
    GROUP_SCORED,
    GROUP_ERROR,    /* A rollout failed for good, so none of them counts. */
    GROUP_TOO_LONG, /* The prompt alone does not fit the context. */
    GROUP_FATAL,    /* No group can succeed until someone acts. */
};

struct group_effort {
    uint64_t retries;
    uint64_t bad_token_replies; /* Refused for their ids or logprobs. */
};

/* Valid during the callback. */
struct group_result {
    enum group_outcome outcome;
    const char *reason; /* Unless scored. */
    const struct job *job;
    struct rollout *const *rollouts;
    size_t count;
    int64_t version;
    const char *model;
    struct group_effort effort;
};

/* Called once, later, unless the group is cancelled. It may start and cancel other groups. */
typedef void (*group_done_fn)(void *arg, const struct group_result *result);

/* Copies `job` and takes a reference to its example; the rest of it must outlive the group. */
struct group *engine_start(struct engine *engine, const struct job *job, size_t size,
                           group_done_fn on_done, void *arg);
void engine_cancel(struct group *group);

const struct endpoints *engine_endpoints(const struct engine *engine);
