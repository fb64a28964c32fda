/* Follows a run in Redis for the monitor: its hash and totals once a second, and its ledger and
 * series only while someone is looking at the page, a few entries at a time. */
#pragma once

#include "broker/monitor/history.h"
#include "proto/store/series.h"
#include "proto/store/state.h"
#include "proto/store/streams.h"

enum { FOLLOWER_SAMPLES = 600 };

/* Read-only outside follower.c. */
struct follower {
    const struct settings *settings;
    struct redis *redis;
    struct timer *tick, *next_page;
    bool reading_run, reading_ledger, reading_series;
    struct series_rows rows; /* While they are read. */
    struct buf series;
    uint64_t series_due_ms;
    uint64_t watched_until_ms;
    struct ledger_reader ledger;
    int64_t history_start; /* The entries that had been cut when it began. */

    struct run_header run; /* {0} until read. */
    json_t *totals;        /* Numbers by name. NULL until read. */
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

/* A JSON list of {env, kind, step, means}, for steps that are spread evenly over the run. */
struct span follower_series(struct follower *f);
