/* How many rollouts a replica without metrics should have, judged by the time that a token takes.
 * No I/O, and no clock.
 *
 * A GPU slows as its batch grows, and yet does more, and conversations slow as they grow. So a cut
 * stands only if the time falls in proportion, as it does when requests were queueing. */
#pragma once

#include "broker/balance/traffic.h"
#include "proto/wire.h"

/* Starts as {.rollouts = ...}. */
struct time_limit {
    double rollouts;
    bool has_backed_off;

    /* Private. */
    double least_ms; /* For a token, while the replica was full; or 0. */
    struct wire_replies sample, round;
    double unsettled; /* Answers still to come that were asked for under the limit before. */
    double cut_from, cut_from_ms; /* Until the cut has been checked. */
    bool was_full;                /* In this round. */
};

void time_limit_add(struct time_limit *l, const struct wire_replies *replies);

/* Once a second. */
void time_limit_tick(struct time_limit *l, struct traffic traffic);
