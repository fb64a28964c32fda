#include "broker/idle_watch.h"

static const double FULL_ENOUGH = 0.75, PACED_SHARE = 0.5;

enum { NOTICE_MS = 3600 * 1000 };

bool idle_watch_look(struct idle_watch *w, const struct settings *s,
                     const struct scheduler_view *view, double fullness, uint64_t now_ms,
                     double *mean)
{
    /* Until its first announcement, there may be no trainer at all. */
    if (!s->paced || view->version <= s->start_step || !w->since_ms) {
        *w = (struct idle_watch){now_ms, now_ms, .next_notice_ms = w->next_notice_ms};
        return false;
    }
    double ms = (double)(now_ms - w->last_ms), all_ms = (double)(now_ms - w->since_ms);
    w->last_ms = now_ms;
    w->full_ms += ms * fullness;
    w->paced_ms +=
        view->bottleneck == BOTTLENECK_TRAINER || view->bottleneck == BOTTLENECK_STRAGGLERS ? ms
                                                                                            : 0;
    if (all_ms < IDLE_WATCH_MS)
        return false;
    *mean = w->full_ms / all_ms;
    bool is_due =
        *mean < FULL_ENOUGH && w->paced_ms > PACED_SHARE * all_ms && now_ms >= w->next_notice_ms;
    *w = (struct idle_watch){now_ms, now_ms,
                             .next_notice_ms = is_due ? now_ms + NOTICE_MS : w->next_notice_ms};
    return is_due;
}
