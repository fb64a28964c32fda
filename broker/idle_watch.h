/* Notices a run whose pacing leaves its servers idle. No I/O, and no clock. */
#pragma once

#include "broker/scheduler.h"

enum { IDLE_WATCH_MS = 20000 };

/* Starts as {0}. */
struct idle_watch {
    uint64_t since_ms, last_ms, next_notice_ms;
    double full_ms, paced_ms;
};

/* Call it often, with balancer_fullness. Returns true when there is a notice to give, and then
 * `*mean` is the fullness over the last IDLE_WATCH_MS. */
bool idle_watch_look(struct idle_watch *w, const struct settings *s,
                     const struct scheduler_view *view, double fullness, uint64_t now_ms,
                     double *mean);
