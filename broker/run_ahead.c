#include "broker/run_ahead.h"

#include <math.h>

static const double EXPIRED_SHARE = 0.015;
static const double RISKED_FOR_EACH = 2; /* Most of those at risk do end in time. */

enum { HUNG_FACTOR = 8, MIN_HUNG_MS = 5000, REMEMBERED_TASKS = 256 };

static double most_budget(const struct settings *s)
{
    return fmax(1,
                EXPIRED_SHARE * (double)s->groups_per_step * (double)(s->max_off_policy_steps + 1));
}

struct run_ahead run_ahead_start(const struct settings *s)
{
    return (struct run_ahead){.budget = most_budget(s) / 2};
}

void run_ahead_note(struct run_ahead *r, const struct settings *s, enum outcome outcome,
                    uint64_t age_ms)
{
    if (outcome == OUTCOME_EXPIRED)
        r->budget = fmax(r->budget - 1, -RISKED_FOR_EACH * most_budget(s));
    if (outcome != OUTCOME_DELIVERED)
        return;
    r->budget = fmin(r->budget + EXPIRED_SHARE, most_budget(s));
    r->timed += r->timed < REMEMBERED_TASKS;
    r->usual_ms += ((double)age_ms - r->usual_ms) / (double)r->timed;
}

bool run_ahead_waits_for(const struct run_ahead *r, uint64_t age_ms, int64_t *risked)
{
    bool is_hung = r->timed && (double)age_ms > fmax(MIN_HUNG_MS, HUNG_FACTOR * r->usual_ms);
    return !is_hung && (double)++*risked > RISKED_FOR_EACH * r->budget;
}
