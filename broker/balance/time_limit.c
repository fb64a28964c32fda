#include "broker/balance/time_limit.h"

#include <math.h>

/* Times `least_ms`. */
static const double DOUBLE_BELOW = 1.15, AIM = 1.5, CUT_ABOVE = 2;

static const double RISE = 1.2, DEEPEST_CUT = 0.5;
static const double FULL_SHARE = 0.75;

enum { SAMPLE_ANSWERS = 16, MIN_ROUND = 32 };

static void add(struct wire_replies *sum, const struct wire_replies *more)
{
    sum->answers += more->answers;
    sum->latency_ms += more->latency_ms;
    sum->tokens += more->tokens;
}

void time_limit_add(struct time_limit *l, const struct wire_replies *replies)
{
    add(&l->sample, replies);
    if (l->unsettled > 0)
        l->unsettled -= (double)replies->answers;
    else
        add(&l->round, replies);
}

/* 0 if the server counts no tokens. A millisecond is the clock's step. */
static double token_ms_of(const struct wire_replies *r)
{
    return r->tokens ? ((double)r->latency_ms + (double)r->answers) / (double)r->tokens : 0;
}

/* The first answers have waited least, so they must not be lost in a whole round's mean. */
static void take_sample(struct time_limit *l, struct traffic t)
{
    if (l->sample.answers < SAMPLE_ANSWERS)
        return;
    double ms = token_ms_of(&l->sample);
    if (ms && t.peak >= FULL_SHARE * l->rollouts && (!l->least_ms || ms < l->least_ms))
        l->least_ms = ms;
    l->sample = (struct wire_replies){0};
}

static double next_limit(struct time_limit *l, double ms)
{
    double cut_from = l->cut_from, slowdown = ms / l->least_ms;
    l->cut_from = 0;
    if (cut_from && ms / l->cut_from_ms > sqrt(l->rollouts / cut_from)) {
        l->least_ms = l->cut_from_ms / AIM;
        return cut_from;
    }
    if (slowdown < AIM)
        return l->rollouts * (slowdown < DOUBLE_BELOW && !l->has_backed_off ? 2 : RISE);
    if (slowdown <= CUT_ABOVE || l->rollouts <= FIRST_LIMIT)
        return l->rollouts;
    l->has_backed_off = true;
    l->cut_from = l->rollouts;
    l->cut_from_ms = ms;
    return fmax(FIRST_LIMIT, l->rollouts * fmax(DEEPEST_CUT, AIM / slowdown));
}

void time_limit_tick(struct time_limit *l, struct traffic t)
{
    take_sample(l, t);
    l->was_full |= t.peak >= l->rollouts;
    if ((double)l->round.answers < fmax(MIN_ROUND, fmin(l->rollouts, t.peak) / 2))
        return;
    double ms = token_ms_of(&l->round);
    double next = l->was_full && l->least_ms && ms ? next_limit(l, ms) : l->rollouts;
    l->unsettled = next == l->rollouts ? 0 : fmax(next, l->rollouts);
    l->rollouts = next;
    l->round = (struct wire_replies){0};
    l->was_full = false;
}
