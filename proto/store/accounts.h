/* What a run's ledger adds up to, and what is wrong with it.
 *
 * An audit takes in every entry. So does a broker before it cuts the oldest off, and it stores the
 * accounts in their place, faults included. An audit then starts from those. */
#pragma once

#include "proto/store/streams.h"

enum { ACCOUNTS_MAX_SHOWN_FAULTS = 20 };

/* Stored accounts with a larger number are damaged, and count as lost. */
#define ACCOUNTS_MAX_COUNT (INT64_C(1) << 53)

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

struct accounts {
    const struct settings *settings;
    uint64_t next_seq;           /* No task from here on has been admitted. */
    struct ledger_reader reader; /* Takes in the entries that follow. */
    int64_t outcomes[OUTCOMES], rewinds, discarded, max_staleness, fault_count;
    json_t *faults;     /* The first few, in words. */
    json_t *amendments; /* Each is [the last full step, the changes]. */

    /* Of the part that has been cut. */
    int64_t cut_groups;
    uint64_t cut_seq; /* The highest. */
    /* Since then, and not discarded. The first are in order. */
    struct deliveries groups, evals;

    /* Private. */
    int32_t *uses[SETTINGS_MAX_SOURCES]; /* By training source and example. */
    uint64_t highest_seq;
    struct gap {
        uint64_t seq;
        bool is_filled;
    } *gaps; /* Below the highest, in order. */
    size_t gap_count, gap_capacity;
};

/* Blocks. Starts from what has been cut, if anything. `a` must not move. On failure there is
 * nothing to close. */
bool store_read_accounts(struct redis *redis, struct accounts *a, const struct settings *s,
                         uint64_t next_seq, struct error *err);
void accounts_close(struct accounts *a);

void accounts_fault(struct accounts *a, const char *format, ...) PRINTF_LIKE(2);

/* Takes in a task that has no outcome yet. Only one that `is_open` has its own seq. */
void accounts_take_pending(struct accounts *a, uint64_t seq, const struct task_info *task,
                           bool is_open);

/* Counts a fault for each admitted task that has not been taken in. */
void accounts_check_gaps(struct accounts *a);

/* For a training source: how many draws of the example are accounted for, and whether it has been
 * scored. */
int32_t accounts_uses(const struct accounts *a, size_t source, uint32_t example);
bool accounts_was_scored(const struct accounts *a, size_t source, uint32_t example);

/* These hash the numbers, so that their spelling does not matter. A hash starts as 0. */
uint64_t hash_reward(uint64_t hash, double reward);
uint64_t hash_rewards(const char *list);

/* For this folder. `hash` is the run's `accounts`. The second adds its fields, and so counts all
 * that has been taken in as cut. */
void accounts_open(struct accounts *a, const struct settings *s, uint64_t next_seq,
                   const redisReply *hash);
void accounts_store(struct accounts *a, struct resp_command *command);
