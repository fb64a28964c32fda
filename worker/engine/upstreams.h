/* Every remote that one engine talks to: the replicas, and a pool for each service's URL. */
#pragma once

#include "envs/remote/exchange.h"
#include "worker/engine/replicas.h"

struct upstreams {
    struct pool_options options;
    struct replicas replicas;
    struct watched_pool {
        struct pool *pool;
        struct checkups *checkups;
    } *pools; /* The replicas are first. */
    size_t pool_count;
};

void upstreams_init(struct upstreams *all, const struct inference *inference,
                    const char *const *headers, const struct pool_options *options);

/* Every call must have ended or been cancelled. */
void upstreams_free(struct upstreams *all);

void upstreams_tick(struct upstreams *all);

struct pool *upstreams_pool_of(struct upstreams *all, const struct service *service);

/* Whether each pool has an upstream that is well, so that more work would not just wait. */
bool upstreams_are_ready(const struct upstreams *all);

/* Whether more rollouts would only wait for services. `tolerated` calls to them never count. */
bool upstreams_are_backed_up(const struct upstreams *all, size_t tolerated);

/* As pool_outage, for the first pool that has one. */
const struct upstream *upstreams_outage(const struct upstreams *all);

/* Starts with NULL, and gives NULL after the last. `all` may be NULL. */
const struct upstream *upstreams_next_aside(const struct upstreams *all,
                                            const struct upstream *previous);
