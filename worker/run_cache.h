/* What a worker fetches from Redis once for a run: its settings and its environments. */
#pragma once

#include "envs/env.h"
#include "proto/store/store.h"

struct run_cache {
    struct settings *settings;
    char *run_id;
    struct env *envs[SETTINGS_MAX_SOURCES]; /* By source. Equal environments are shared. */
    bool ready;
    struct error failure; /* Set when trying again would not help. */

    /* Private. */
    struct redis *redis;
    const char *run;
    const char *const *allowed;
    size_t warming; /* Environments whose processes are starting. */
    size_t next_source;
    void (*on_settled)(void *arg);
    void *arg;
};

/* `on_settled` is called when the cache is ready or has failed. It fails if Redis holds another
 * run than `run_id`, unless that is empty. */
void run_cache_init(struct run_cache *cache, struct redis *redis, const char *run,
                    struct span run_id, const char *const *allowed, void (*on_settled)(void *arg),
                    void *arg);

/* Starts or continues. Call it each time Redis becomes ready. */
void run_cache_fetch(struct run_cache *cache);

void run_cache_free(struct run_cache *cache);
