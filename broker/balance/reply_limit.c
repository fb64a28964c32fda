#include "broker/balance/reply_limit.h"

#include <math.h>

static const double THROTTLED_SHARE = 0.05, DEEPEST_CUT = 0.5;
static const double RISE_BELOW = 1.5, CUT_ABOVE = 2.5; /* Times `token_ms`. */
static const double SLOW_CUT = 0.8;
static const double FIRST_GROWTH = 0.05, MAX_GROWTH = 1;
static const double FULL_SHARE = 0.75;
/* For each round, since conversations grow and the mix changes. */
static const double TOKEN_MS_DRIFT = 1.01;

enum { SAMPLE_ANSWERS = 32, MIN_ROUND = 16, MIN_THROTTLED = 4, MIN_THROTTLED_LIMIT = 8 };

struct reply_limit reply_limit_start(void)
{
    return (struct reply_limit){.rollouts = FIRST_LIMIT, .growth = MAX_GROWTH};
}

static void add(struct wire_replies *sum, const struct wire_replies *more)
{
    sum->answers += more->answers;
    sum->throttled += more->throttled;
    sum->latency_ms += more->latency_ms;
    sum->tokens += more->tokens;
}

void reply_limit_add(struct reply_limit *l, const struct wire_replies *replies)
{
    add(&l->sample, replies);
    add(&l->round, replies);
}

/* 0 if the server counts no tokens. A millisecond is the clock's step. */
static double token_ms_of(const struct wire_replies *r)
{
    return r->tokens ? ((double)r->latency_ms + (double)r->answers) / (double)r->tokens : 0;
}

static void take_sample(struct reply_limit *l, struct traffic t)
{
    if (l->sample.answers < SAMPLE_ANSWERS)
        return;
    double ms = token_ms_of(&l->sample);
    if (ms && t.placed >= FULL_SHARE * l->rollouts && (!l->token_ms || ms < l->token_ms))
        l->token_ms = ms;
    l->sample = (struct wire_replies){0};
}

static void cut(struct reply_limit *l, double rollouts, double least)
{
    l->rollouts = fmin(l->rollouts, fmax(rollouts, least));
    l->has_backed_off = true;
    l->growth = FIRST_GROWTH;
}

void reply_limit_tick(struct reply_limit *l, struct traffic t, bool by_time)
{
    take_sample(l, t);
    l->was_full |= t.peak >= l->rollouts;
    double throttled = (double)l->round.throttled, replies = (double)l->round.answers + throttled;
    bool is_throttled = throttled >= MIN_THROTTLED && throttled > THROTTLED_SHARE * replies;
    if (!is_throttled && replies < fmax(MIN_ROUND, fmin(l->rollouts, t.peak) / 2))
        return;

    double slowdown = by_time && l->token_ms ? token_ms_of(&l->round) / l->token_ms : 0;
    if (is_throttled) {
        cut(l, t.peak * fmax(DEEPEST_CUT, 1 - throttled / replies), MIN_THROTTLED_LIMIT);
    } else if (slowdown > CUT_ABOVE && l->was_full) {
        cut(l, t.peak * fmax(DEEPEST_CUT, fmin(SLOW_CUT, CUT_ABOVE / slowdown)), FIRST_LIMIT);
    } else if (slowdown < RISE_BELOW && l->was_full && (slowdown || l->has_backed_off)) {
        l->rollouts += fmax(1, l->rollouts * l->growth);
        l->growth = fmin(2 * l->growth, MAX_GROWTH);
    }
    l->token_ms *= TOKEN_MS_DRIFT;
    l->round = (struct wire_replies){0};
    l->was_full = false;
}
