#include "worker/engine/upstreams.h"

#include "worker/engine/call.h"
#include "worker/engine/checkup.h"
#include "worker/engine/service_pool.h"

enum { SERVICE_CALLS_FOR_EACH_TURN = 16 };

static struct pool *watch(struct upstreams *all, struct pool *pool)
{
    all->pools = mem_resize(all->pools, all->pool_count + 1, sizeof *all->pools);
    all->pools[all->pool_count++] = (struct watched_pool){pool, checkups_new(pool)};
    return pool;
}

void upstreams_init(struct upstreams *all, const struct inference *inference,
                    const char *const *headers, const struct pool_options *options)
{
    *all = (struct upstreams){.options = *options};
    replicas_init(&all->replicas, inference, headers, &all->options);
    watch(all, &all->replicas.pool);
}

void upstreams_free(struct upstreams *all)
{
    for (size_t i = 0; i < all->pool_count; i++) {
        checkups_free(all->pools[i].checkups);
        if (i)
            service_pool_free(all->pools[i].pool);
    }
    replicas_free(&all->replicas);
    free(all->pools);
}

void upstreams_tick(struct upstreams *all)
{
    for (size_t i = 0; i < all->pool_count; i++) {
        checkups_tick(all->pools[i].checkups);
        calls_tick(all->pools[i].pool);
    }
}

static bool is_same_service(const struct service *a, const struct service *b)
{
    return a->process == b->process && a->keeps_state == b->keeps_state &&
           strcmp(a->url, b->url) == 0;
}

struct pool *upstreams_pool_of(struct upstreams *all, const struct service *service)
{
    struct pool *pool = NULL;
    for (size_t i = 1; i < all->pool_count && !pool; i++)
        if (is_same_service(service_pool_service(all->pools[i].pool), service))
            pool = all->pools[i].pool;
    if (!pool)
        pool = watch(all, service_pool_new(service, &all->options));
    /* Environments that share a server keep to the lowest limit that any of them sets. */
    if (service->max_concurrent && (!pool->max_calls || service->max_concurrent < pool->max_calls))
        pool->max_calls = service->max_concurrent;
    return pool;
}

bool upstreams_are_ready(const struct upstreams *all)
{
    for (size_t i = 0; i < all->pool_count; i++)
        if (!pool_has_well(all->pools[i].pool))
            return false;
    return true;
}

/* A host has no limit of its own, so that it is behind shows only in proportion. */
bool upstreams_are_backed_up(const struct upstreams *all, size_t tolerated)
{
    size_t open = 0, sent = 0;
    for (size_t i = 1; i < all->pool_count; i++) {
        open += all->pools[i].pool->open_calls;
        sent += all->pools[i].pool->upstreams[0].call_count;
    }
    return open - sent > tolerated ||
           open > tolerated + SERVICE_CALLS_FOR_EACH_TURN * all->replicas.pool.open_calls;
}

const struct upstream *upstreams_outage(const struct upstreams *all)
{
    const struct upstream *u = NULL;
    for (size_t i = 0; i < all->pool_count && !u; i++)
        u = pool_outage(all->pools[i].pool);
    return u;
}

const struct upstream *upstreams_next_aside(const struct upstreams *all,
                                            const struct upstream *previous)
{
    for (size_t i = 0; all && i < all->pool_count; i++) {
        pool_foreach (u, all->pools[i].pool) {
            if (!previous && health_is_out(&u->health))
                return u;
            if (u == previous)
                previous = NULL;
        }
    }
    return NULL;
}
