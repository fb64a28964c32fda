/* How many rollouts one replica should have, judged by its load. No I/O, and no clock.
 *
 * Rollouts that are in a tool count too, so the limit is whatever leaves a short queue on the
 * server. A KV cache fills long after its requests have started, so it is judged by how much of it
 * a rollout holds over its life. */
#pragma once

#include "broker/balance/load.h"
#include "broker/balance/traffic.h"

struct load_limit {
    double rollouts;
    double starts; /* Until the next reading. The caller counts it down. */
    struct load last;
    bool has_queued;

    /* Private. */
    double by_queue, by_cache;
    bool is_queueing;
    unsigned free_readings; /* In a row. */
    double ended, generations;
    double kv_sum, running_sum, ended_sum; /* Over the last few generations of rollouts. */
    double margin;                         /* Of the cache, left free after preemptions. */
};

struct load_limit load_limit_start(void);

/* For one reading a second. */
void load_limit_take(struct load_limit *l, const struct load *load, struct traffic traffic);
