#include "cli/eval/throttle.h"

static void on_reading(void *arg)
{
    struct throttle *t = arg;
    pool_foreach (u, &t->upstreams->replicas.pool) {
        struct wire_replies replies = replica_take_replies(u);
        balancer_take_replies(&t->balancer, &replies);
    }
    t->on_room(t->arg);
}

void throttle_init(struct throttle *t, const struct target *target, struct upstreams *upstreams,
                   size_t most, bool adapts, void (*on_room)(void *arg), void *arg)
{
    *t = (struct throttle){.most = most, .upstreams = upstreams, .on_room = on_room, .arg = arg};
    balancer_init(&t->balancer, target->inference.base_urls);
    if (adapts && most > FIRST_LIMIT)
        t->reader = load_reader_new(
            &(struct load_reader_options){&t->balancer, (const char *const *)target->headers,
                                          target->inference.ca_file, on_reading, t});
}

void throttle_free(struct throttle *t)
{
    load_reader_free(t->reader);
    balancer_free(&t->balancer);
}

static bool is_well(const void *upstreams, size_t number)
{
    return upstream_is_well(
        replicas_find(&((const struct upstreams *)upstreams)->replicas, number));
}

bool throttle_has_room(struct throttle *t, size_t *replica)
{
    *replica = 0;
    if (!t->reader || t->running >= t->most)
        return t->running < t->most;
    *replica = balancer_pick(&t->balancer, is_well, t->upstreams);
    if (!balancer_sees_load(&t->balancer))
        return t->running < FIRST_LIMIT;
    /* In an outage, a group must be there to wait it out, or to give up. */
    return !t->running || (*replica && !upstreams_are_backed_up(t->upstreams, FIRST_LIMIT));
}

void throttle_move(struct throttle *t, struct berth *berth, struct berth to)
{
    t->running += (size_t)(to.rollouts - berth->rollouts);
    balancer_move(&t->balancer, berth, to);
}
