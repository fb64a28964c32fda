#include "broker/balance/load_limit.h"

#include <math.h>

/* The queue to aim for: enough that a slot which comes free is taken at once. */
static const double QUEUE_SHARE = 0.1, MIN_QUEUE = 1;
static const double FIRST_GROWTH = 1.5; /* Each second, until there has been a queue. */

static const double KV_AIM = 0.7, KV_FULL = 0.78;
static const double MARGIN_STEP = 0.02, MIN_MARGIN = 0.015, MAX_MARGIN = 0.15;
static const double REMEMBERED_GENERATIONS = 3, MARGIN_GENERATIONS = 10;
static const double ENDS_FOR_A_START = 3, YOUNG_GENERATIONS = 3;
static const double LEAST_OF_USUAL = 0.9; /* Rollouts that have just started will grow. */
static const double PACE = 1.2;           /* Times the steady rate of starts. */

enum { MAX_DOUBLINGS = 6, USUAL_GROUP = 8 };

struct load_limit load_limit_start(void)
{
    return (struct load_limit){
        .rollouts = FIRST_LIMIT, .starts = INFINITY, .by_queue = FIRST_LIMIT, .by_cache = INFINITY};
}

/* A paused server shows no queue, and one that publishes its figures late shows none yet. */
static bool is_moving(const struct load *before, const struct load *now)
{
    return now->tokens != before->tokens ||
           (now->running && (now->running != before->running || now->kv_usage != before->kv_usage));
}

static void follow_queue(struct load_limit *l, struct traffic t, double running, double waiting,
                         bool may_grow)
{
    double aim = MIN_QUEUE + QUEUE_SHARE * running, fitting = t.placed - waiting + aim;
    unsigned free_readings = l->free_readings;
    bool was_queueing = l->is_queueing;
    l->free_readings = 0;
    l->is_queueing = waiting > aim / 2;
    if (l->is_queueing) {
        /* Once is no proof: a burst of prompts waits to be read. */
        if (was_queueing)
            l->by_queue = l->has_queued ? (l->by_queue + fitting) / 2 : fitting;
        l->has_queued |= was_queueing;
    } else if (may_grow && !l->has_queued) {
        l->by_queue = fmax(l->by_queue, FIRST_GROWTH * t.peak);
    } else if (may_grow && t.peak >= l->by_queue) {
        double step = (MIN_QUEUE + QUEUE_SHARE * t.peak) / 2 * (1U << free_readings);
        l->by_queue = fmax(l->by_queue, t.placed) + fmin(step, t.peak);
        l->free_readings = free_readings + (free_readings < MAX_DOUBLINGS);
    }
}

/* Memory fades as rollouts end, not with time, so it suits replies of a second and of an hour. */
static void remember(struct load_limit *l, const struct load *now, struct traffic t, double started)
{
    double generations = t.ended / fmax(t.peak, 1);
    double kept = exp(-generations / REMEMBERED_GENERATIONS);
    bool counts = now->running && started >= 1 && is_moving(&l->last, now);
    l->margin *= exp(-generations / MARGIN_GENERATIONS);
    /* A server also preempts all that run when it clears its cache for new weights. */
    bool was_full = fmax(now->kv_usage, l->last.kv_usage) >= KV_FULL - l->margin;
    if (now->preemptions > l->last.preemptions && was_full && l->running_sum)
        l->margin = fmin(l->margin + MARGIN_STEP, MAX_MARGIN);
    l->kv_sum = l->kv_sum * kept + (counts ? now->kv_usage : 0);
    l->running_sum = l->running_sum * kept + (counts ? started : 0);
    l->ended_sum = l->ended_sum * kept + t.ended;
    l->ended += t.ended;
    l->generations += generations;
}

static double fit_cache(const struct load_limit *l, double kv_usage, double started, double group)
{
    double aim = KV_AIM - l->margin;
    if (kv_usage >= KV_FULL - l->margin)
        return started * aim / kv_usage;
    if (!l->kv_sum)
        return INFINITY;
    double usual = l->kv_sum / l->running_sum, present = started >= 1 ? kv_usage / started : usual;
    double fitting = aim / fmax((usual + present) / 2, LEAST_OF_USUAL * usual);
    /* A whole group is added while there is any room, and a cache cannot let the rest queue. */
    fitting -= fmax(0, group - USUAL_GROUP) / 2;
    /* Until rollouts have ended, nobody knows how far they will grow. */
    double youth = fmax(1, started / (1 + l->ended / ENDS_FOR_A_START));
    youth = pow(youth, fmax(0, 1 - l->generations / YOUNG_GENERATIONS));
    return fmax(fitting / youth, fmin(fitting, l->rollouts));
}

/* Replies of one length that start together also peak together, at twice their mean. */
static double spread_starts(const struct load_limit *l)
{
    if (l->margin < MIN_MARGIN || l->ended_sum < 1)
        return INFINITY;
    return fmin(l->starts, 0) + PACE * l->rollouts * l->ended_sum / fmax(l->running_sum, 1);
}

void load_limit_take(struct load_limit *l, const struct load *load, struct traffic traffic)
{
    /* The rest are another client's, or counted twice, as by SGLang's ranks. */
    double others = fmax(0, load->running + load->waiting - traffic.placed);
    double share = others ? traffic.placed / (traffic.placed + others) : 1;
    double waiting = share * load->waiting, started = traffic.placed - waiting;
    if (traffic.placed)
        follow_queue(l, traffic, share * load->running, waiting, is_moving(&l->last, load));
    /* A new broker finds rollouts under way. */
    if (!l->kv_sum)
        l->rollouts = fmax(l->rollouts, traffic.placed);
    remember(l, load, traffic, started);
    /* A client that keeps the server full must not crowd this one out. */
    double least = fmax(1, fmin(others, FIRST_LIMIT));
    /* A pause may empty the cache, and the rollouts will be back. */
    if (is_moving(&l->last, load) || !traffic.placed)
        l->by_cache = fit_cache(l, load->kv_usage, started, traffic.group);
    l->rollouts = fmax(fmin(l->by_queue, l->by_cache), least);
    l->starts = spread_starts(l);
    l->last = *load;
}
