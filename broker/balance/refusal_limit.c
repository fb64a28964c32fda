#include "broker/balance/refusal_limit.h"

#include <math.h>

static const double TOLERATED_SHARE = 0.05, DEEPEST_CUT = 0.7;
static const double FIRST_GROWTH = 0.03, MAX_GROWTH = 1;

enum { MIN_REFUSALS = 4, MIN_ROUND = 16, MIN_LIMIT = 8 };

void refusal_limit_add(struct refusal_limit *l, const struct wire_replies *replies)
{
    l->answers += (double)replies->answers;
    l->refusals += (double)replies->throttled;
}

void refusal_limit_tick(struct refusal_limit *l, struct traffic t)
{
    double replies = l->answers + l->refusals;
    if (l->refusals >= MIN_REFUSALS && l->refusals > TOLERATED_SHARE * replies) {
        /* From what is placed, so that cuts do not compound before they have had any effect. */
        double cut = t.peak * fmax(DEEPEST_CUT, l->answers / replies);
        l->rollouts = fmin(l->rollouts, fmax(MIN_LIMIT, cut));
        l->growth = FIRST_GROWTH;
    } else if (replies < fmax(MIN_ROUND, t.peak / 2)) {
        return;
    } else if (t.peak >= l->rollouts) {
        l->rollouts += fmax(1, l->rollouts * l->growth);
        l->growth = fmin(2 * l->growth, MAX_GROWTH);
    }
    l->answers = l->refusals = 0;
}
