/* Tells the user how the run is going, and what it is waiting for. */
#pragma once

#include "broker/idle_watch.h"
#include "broker/time_left.h"

enum { PROGRESS_SAMPLES = 30 };

/* Starts as {0}, with the first part set. */
struct progress {
    const struct settings *settings;
    const struct balancer *balancer;
    const char *join_command;
    const char *redis_location;

    double reward_sum, last_step_reward; /* The sum is of the step being filled. */
    size_t reward_count;
    bool has_last_step;
    struct progress_sample {
        uint64_t ms;
        int64_t delivered;
    } samples[PROGRESS_SAMPLES]; /* A ring, one a second. */
    size_t sample_count;
    enum wait wait;
    uint64_t wait_since_ms, next_advice_ms[WAIT_REDIS + 1];
    uint64_t next_failure_log_ms;
    uint64_t awaited_since_ms;
    struct idle_watch idleness;
    struct time_left time_left;
};

void progress_take_entry(struct progress *p, const struct ledger_entry *entry, uint64_t now_ms);

/* Delivered rollouts a second, lately. */
double progress_rate(const struct progress *p, int64_t delivered, uint64_t now_ms);

void progress_show(struct progress *p, const struct scheduler_view *view, const json_t *set_aside,
                   uint64_t now_ms);
