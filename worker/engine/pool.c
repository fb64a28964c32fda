#include "worker/engine/pool.h"

#include "base/log.h"
#include "base/net/url.h"

/* By then its checkup has let go of it. */
enum { REPLACEABLE_MS = 5000 };

void pool_init(struct pool *pool, const struct pool_type *type, const struct pool_options *options,
               const char *kind, size_t capacity)
{
    *pool = (struct pool){.type = type, .options = options, .kind = kind, .capacity = capacity};
    pool->upstreams = mem_new(capacity + 1, sizeof *pool->upstreams);
    pool->jitter.state = rng_entropy();
    pool->next = (uint32_t)rng_next(&pool->jitter);
    list_init(&pool->waiting);
    list_init(&pool->paused);
}

static void free_upstream(struct upstream *u)
{
    free(u->url);
    free(u->base_url);
    free(u->call_url);
    free(u->address);
    free(u->why);
}

void pool_free(struct pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        free_upstream(&pool->upstreams[i]);
    free(pool->upstreams);
}

static bool is_replaceable(const struct upstream *u)
{
    return u->left_ms && !u->load && !u->call_count &&
           pool_now_ms(u->pool) > u->left_ms + REPLACEABLE_MS &&
           pool_now_ms(u->pool) > u->heard_ms + REPLACEABLE_MS;
}

struct upstream *pool_add(struct pool *pool, const char *url, const char *address)
{
    struct upstream *u = pool->upstreams;
    while (u < pool->upstreams + pool->count && !is_replaceable(u))
        u++;
    if (u == pool->upstreams + pool->capacity)
        return NULL;
    pool->count += u == pool->upstreams + pool->count;
    pool->present++;
    free_upstream(u);
    /* A call may still remember a fault of the one that it replaces. */
    uint64_t pardons = u->pool ? u->health.pardons + 1 : 0;
    *u = (struct upstream){
        .pool = pool,
        .url = address ? url_with_host(url, address) : mem_strdup(url),
        .base_url = mem_strdup(url),
        .call_url = pool->type->path ? url_join(url, pool->type->path) : mem_strdup(url),
        .address = address ? mem_strdup(address) : NULL,
        .health.pardons = pardons,
        .why = mem_strdup(""),
    };
    list_init(&u->calls);
    return u;
}

void pool_remove(struct upstream *u)
{
    u->left_ms = pool_now_ms(u->pool) + 1;
    u->health.pardons++;
    u->pool->present--;
}

struct upstream *pool_pick(struct pool *pool, bool (*suits)(const struct upstream *, const void *),
                           const void *arg)
{
    struct upstream *best = NULL;
    for (size_t i = 0; i < pool->count; i++) {
        struct upstream *u = &pool->upstreams[(pool->next + i) % pool->count];
        if ((!best || u->load < best->load) && !u->left_ms && suits(u, arg))
            best = u;
    }
    pool->next += best != NULL;
    return best;
}

static bool is_well_peer(const struct upstream *u, const void *other)
{
    return u != other && u->health.state == HEALTH_WELL;
}

struct upstream *pool_pick_peer(struct pool *pool, const struct upstream *u)
{
    return pool_pick(pool, is_well_peer, u);
}

bool pool_has_well(const struct pool *pool)
{
    pool_foreach (u, pool)
        if (u->health.state == HEALTH_WELL)
            return true;
    return false;
}

const struct upstream *pool_outage(const struct pool *pool)
{
    const struct upstream *named = NULL;
    pool_foreach (u, pool) {
        if (!health_is_out(&u->health))
            return NULL;
        named = !named || u == pool->last_out ? u : named;
    }
    return named;
}

void upstream_explain(const struct upstream *u, const char *why, struct error *out)
{
    if (strstr(why, u->url))
        error_set(out, ERROR_FAILED, "%s", why);
    else
        error_set(out, ERROR_FAILED, "%s: %s", u->url, why);
}

static bool needs_action(const struct pool *pool)
{
    pool_foreach (u, pool)
        if (!FAULTS[u->health.cause].needs_action || pool->can_pass[u->health.cause])
            return false;
    return true;
}

bool pool_is_lost(const struct pool *pool, struct error *why)
{
    const struct pool_options *options = pool->options;
    const struct upstream *u = pool_outage(pool);
    if (!u)
        return false;
    upstream_explain(u, u->why, why);
    if (needs_action(pool))
        return true;
    if (!options->outage_setting || pool_now_ms(pool) - pool->outage_start_ms < options->outage_ms)
        return false;
    error_set(why, ERROR_FAILED, "%s; gave up after %g s%s", why->text,
              (double)options->outage_ms / 1000, options->outage_setting);
    return true;
}

static void announce_aside(struct upstream *u)
{
    struct pool *pool = u->pool;
    const struct pool_options *options = pool->options;
    pool->last_out = u;
    pool->outage_start_ms = pool_now_ms(pool);
    if (pool_outage(pool) && needs_action(pool))
        return;
    struct error why;
    upstream_explain(u, u->why, &why);
    log_warning("%s; it gets no work until it answers again", why.text);
    if (pool_outage(pool) && options->outage_setting)
        log_warning("waiting up to %g s for the %s%s", (double)options->outage_ms / 1000,
                    pool->kind, options->outage_setting);
}

void upstream_report(struct upstream *u, struct health_event event, const char *why)
{
    const struct pool_options *options = u->pool->options;
    struct health before = u->health;
    health_advance(&u->health, event, pool_now_ms(u->pool));
    if (before.state != HEALTH_WELL && upstream_is_well(u) && !pool_pick_peer(u->pool, u))
        u->pool->returned_ms = pool_now_ms(u->pool);
    bool was_out = health_is_out(&before), is_out = health_is_out(&u->health);
    /* While it is aside, only a probe says what is wrong with it now. */
    if (why && (before.state != HEALTH_ASIDE || event.kind == HEALTH_PROBED)) {
        free(u->why);
        u->why = mem_strdup(why);
    }
    if (is_out && !was_out)
        announce_aside(u);
    else if (was_out && !is_out)
        log_info("%s answers again", u->url);
    if ((u->health.state != before.state || u->health.cause != before.cause) && options->on_change)
        options->on_change(options->arg);
}
