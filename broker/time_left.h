/* Estimates how long a run has to go. No I/O, and no clock.
 *
 * Groups arrive in bursts: those that start together end together, and a trainer holds back each
 * step. So the pace is measured over whole rounds. A round is as many groups as are under way at
 * once, and at least a step if there is a trainer. The first includes the start, and is left out.
 */
#pragma once

#include "broker/scheduler.h"

enum { TIME_LEFT_ROUNDS = 30 };

/* Starts as {0}. */
struct time_left {
    struct round_end {
        uint64_t ms;
        int64_t delivered;
    } ends[TIME_LEFT_ROUNDS]; /* A ring. The first of all is the start, and ends no round. */
    size_t count;
    int64_t first_version;
};

/* Call it often. */
void time_left_look(struct time_left *t, const struct settings *s,
                    const struct scheduler_view *view, uint64_t now_ms);

/* 0 until two rounds have been measured, and while the next is long overdue. */
double time_left_seconds(const struct time_left *t, const struct settings *s, int64_t delivered,
                         uint64_t now_ms);
