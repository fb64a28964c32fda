#include "broker/run_ahead.h"

#include <math.h>

static const double EXPIRED_SHARE = 0.015;
static const double RISKED_FOR_EACH = 2; /* Most of those at risk do end in time. */

static double most_budget(const struct settings *s)
{
    return fmax(1,
                EXPIRED_SHARE * (double)s->groups_per_step * (double)(s->max_off_policy_steps + 1));
}

struct run_ahead run_ahead_start(const struct settings *s)
{
    return (struct run_ahead){.budget = most_budget(s) / 2};
}

void run_ahead_note(struct run_ahead *r, const struct settings *s, enum outcome outcome)
{
    if (outcome == OUTCOME_EXPIRED)
        r->budget = fmax(r->budget - 1, -RISKED_FOR_EACH * most_budget(s));
    else if (outcome == OUTCOME_DELIVERED)
        r->budget = fmin(r->budget + EXPIRED_SHARE, most_budget(s));
}

int64_t run_ahead_risked(const struct run_ahead *r)
{
    return (int64_t)(RISKED_FOR_EACH * fmax(0, r->budget));
}
