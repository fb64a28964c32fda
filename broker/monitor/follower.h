/* Follows a run in Redis for the monitor: its hash and totals once a second, and its ledger only
 * while someone is looking at the page, a few entries at a time. */
#pragma once

#include "base/net/redis.h"
#include "broker/monitor/history.h"

enum { FOLLOWER_SAMPLES = 600 };

/* Read-only outside follower.c. */
struct follower {
    const struct settings *settings;
    struct redis *redis;
    struct timer *tick, *next_page;
    bool reading_run, reading_ledger;
    uint64_t watched_until_ms;
    char ledger_id[48];

    json_t *run;    /* Fields of the run's hash, as text. NULL until read. */
    json_t *totals; /* Numbers by name. NULL until read. */
    struct history *history;
    bool caught_up;
    struct throughput_sample {
        uint64_t ms;
        int64_t rollouts, output_tokens;
    } samples[FOLLOWER_SAMPLES]; /* A ring. */
    size_t sample_count;
};

/* Free the Redis client before the follower. */
struct follower *follower_new(struct redis *redis, const struct settings *settings);
void follower_free(struct follower *f);

/* Someone is looking. */
void follower_wake(struct follower *f);

/* 0 for a name that is absent. */
int64_t follower_number(const struct follower *f, const char *field);
int64_t follower_total(const struct follower *f, const char *name);
