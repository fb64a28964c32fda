#include "broker/time_left.h"

enum { MIN_ROUND_MS = 1000, MIN_ROUND_GROUPS = 4, MIN_ROUNDS = 2, OVERDUE_ROUNDS = 3 };

static const struct round_end *end_before_last(const struct time_left *t, size_t rounds)
{
    return &t->ends[(t->count - 1 - rounds) % TIME_LEFT_ROUNDS];
}

static bool ends_round(const struct round_end *last, const struct settings *s,
                       const struct scheduler_view *view, uint64_t now_ms)
{
    int64_t groups = view->delivered - last->delivered;
    return now_ms - last->ms >= MIN_ROUND_MS && groups >= MIN_ROUND_GROUPS &&
           groups * s->sources[0].group_size >= view->running_rollouts &&
           (!s->paced || groups >= s->groups_per_step);
}

void time_left_look(struct time_left *t, const struct settings *s,
                    const struct scheduler_view *view, uint64_t now_ms)
{
    if (!t->count || view->delivered < end_before_last(t, 0)->delivered)
        *t = (struct time_left){.first_version = view->version};
    /* The steps that need no announcement say nothing of the trainer's pace. */
    if (s->paced && view->version == t->first_version)
        t->count = 0;
    if (!t->count || ends_round(end_before_last(t, 0), s, view, now_ms))
        t->ends[t->count++ % TIME_LEFT_ROUNDS] = (struct round_end){now_ms, view->delivered};
}

double time_left_seconds(const struct time_left *t, const struct settings *s, int64_t delivered,
                         uint64_t now_ms)
{
    enum { UNMEASURED_ENDS = 2 }; /* The start, and the first round. */
    if (t->count < UNMEASURED_ENDS + MIN_ROUNDS)
        return 0;
    size_t rounds = t->count - UNMEASURED_ENDS;
    rounds = rounds < TIME_LEFT_ROUNDS ? rounds : TIME_LEFT_ROUNDS - 1;
    const struct round_end *first = end_before_last(t, rounds), *last = end_before_last(t, 0);
    uint64_t measured_ms = last->ms - first->ms;
    int64_t groups_left = settings_total_groups(s) - delivered;
    if (groups_left <= 0 || now_ms - last->ms > OVERDUE_ROUNDS * measured_ms / rounds)
        return 0;
    return (double)groups_left * (double)measured_ms / 1000 /
           (double)(last->delivered - first->delivered);
}
