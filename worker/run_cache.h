/* What a worker fetches from Redis once for a run: its settings and its environments. */
#pragma once

#include "envs/env.h"
#include "proto/store/store.h"

struct stock {
    struct settings *settings;
    char *run_id;
    struct env *envs[SETTINGS_MAX_SOURCES]; /* By source. Equal environments are shared. */
    bool ready;
    struct error failure; /* Set when trying again would not help. */

    /* Private. */
    struct redis *redis;
    const char *run;
    size_t next_source;
    void (*on_settled)(void *arg);
    void *arg;
};

/* `on_settled` is called when the stock is ready or has failed. */
void stock_init(struct stock *stock, struct redis *redis, const char *run,
                void (*on_settled)(void *arg), void *arg);

/* Starts or continues. Call it each time Redis becomes ready. */
void stock_fetch(struct stock *stock);

void stock_free(struct stock *stock);
