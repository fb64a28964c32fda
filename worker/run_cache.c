#include "worker/run_cache.h"

void run_cache_init(struct run_cache *cache, struct redis *redis, const char *run,
                    struct span run_id, const char *const *allowed, void (*on_settled)(void *arg),
                    void *arg)
{
    *cache = (struct run_cache){.run_id = span_dup(run_id),
                                .redis = redis,
                                .run = run,
                                .allowed = allowed,
                                .on_settled = on_settled,
                                .arg = arg};
}

/* The first source with the same environment, which owns it. `source` is not retired. */
static size_t owner_of(const struct settings *s, size_t source)
{
    size_t first = 0;
    while (s->sources[first].retired ||
           strcmp(s->sources[first].env_key, s->sources[source].env_key) != 0)
        first++;
    return first;
}

static void continue_or_fail(struct run_cache *cache, bool ok)
{
    if (ok) {
        run_cache_fetch(cache);
        return;
    }
    error_add_context(&cache->failure, "cannot load the run from %s", redis_location(cache->redis));
    cache->on_settled(cache->arg);
}

static void on_warm(void *arg, const struct error *err)
{
    struct run_cache *cache = arg;
    if (cache->failure.kind)
        return;
    cache->failure = *err;
    if (err->kind)
        cache->on_settled(cache->arg);
    else if (--cache->warming == 0 && cache->next_source == cache->settings->source_count)
        run_cache_fetch(cache);
}

static void on_env(void *arg, const struct span *frozen, const char *refusal)
{
    struct run_cache *cache = arg;
    struct env *env = frozen ? env_thaw(*frozen, cache->allowed, &cache->failure) : NULL;
    if (env) {
        cache->envs[cache->next_source++] = env;
        cache->warming += env_warm(env, on_warm, cache);
    }
    if (refusal)
        error_set(&cache->failure, ERROR_FAILED, "Redis says: %s", refusal);
    if (frozen || refusal)
        continue_or_fail(cache, env != NULL);
}

static void on_settings(void *arg, struct settings *settings, const struct error *err)
{
    struct run_cache *cache = arg;
    cache->settings = settings;
    cache->failure = *err;
    if (settings && cache->run_id[0] && strcmp(settings->origin.run_id, cache->run_id) != 0)
        error_set(&cache->failure, ERROR_INVALID,
                  "this Redis holds another run named \"%s\" than the broker's; point --redis or "
                  "REDIS_URL at the broker's Redis",
                  cache->run);
    free(cache->run_id);
    cache->run_id = mem_strdup(settings ? settings->origin.run_id : "");
    continue_or_fail(cache, !cache->failure.kind);
}

void run_cache_fetch(struct run_cache *cache)
{
    const struct settings *s = cache->settings;
    if (cache->ready || cache->failure.kind)
        return;
    if (!s) {
        store_fetch_settings(cache->redis, cache->run, on_settings, cache);
        return;
    }
    for (; cache->next_source < s->source_count; cache->next_source++) {
        if (s->sources[cache->next_source].retired)
            continue;
        size_t source = cache->next_source, owner = owner_of(s, source);
        if (owner == source) {
            store_fetch_env(cache->redis, cache->run, &s->sources[source], on_env, cache);
            return;
        }
        cache->envs[source] = cache->envs[owner];
    }
    cache->ready = !cache->warming;
    if (cache->ready)
        cache->on_settled(cache->arg);
}

void run_cache_free(struct run_cache *cache)
{
    for (size_t source = 0; source < cache->next_source; source++)
        if (cache->envs[source] && owner_of(cache->settings, source) == source)
            env_free(cache->envs[source]);
    settings_free(cache->settings);
    free(cache->run_id);
}
