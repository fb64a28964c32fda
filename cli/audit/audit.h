/* What an audit has learnt of a run. The ledger's check fills it in, and the streams' check
 * compares their entries with it. */
#pragma once

#include "proto/store/state.h"

struct delivery {
    uint64_t seq;
    uint32_t source, example;
    int64_t version, step;
    uint64_t rewards_hash;
    bool found; /* In its stream. */
};

struct deliveries {
    struct delivery *items;
    size_t count, capacity;
};

struct audit {
    struct redis *redis;
    struct run_state state; /* A run that is going on is checked as of this instant. */
    const struct settings *settings;
    uint64_t next_seq;
    bool *seen; /* By seq. */
    /* By training source and example: its draws, less the times that it is accounted for. */
    int32_t *owed[SETTINGS_MAX_SOURCES];
    bool *was_scored[SETTINGS_MAX_SOURCES]; /* Likewise, for a source that has skipped draws. */
    json_t *amendments;                     /* Each is [the last full step, the changes]. */
    struct deliveries groups;               /* Those that were not discarded, in order. */
    struct deliveries evals;
    int64_t newest_position; /* Of a stream entry past the end of `groups`, or -1. */
    int64_t outcomes[OUTCOMES], rewinds, discarded, skipped, in_stream, max_staleness, faults;
};

/* On failure there is nothing to close. */
bool audit_open(struct audit *a, struct redis *redis, const char *run, struct error *err);
void audit_close(struct audit *a);

/* Counts a fault, and prints it if it is among the first few. */
void audit_fault(struct audit *a, const char *format, ...) PRINTF_LIKE(2);

/* These hash the numbers, so that their spelling does not matter. A hash starts as 0. */
uint64_t hash_reward(uint64_t hash, double reward);
uint64_t hash_rewards(const char *list);
