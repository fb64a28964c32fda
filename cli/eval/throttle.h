/* Says when an evaluation may start another group, and on which replica. */
#pragma once

#include "broker/balance/load_reader.h"
#include "cli/target/target.h"
#include "worker/engine/upstreams.h"

struct throttle {
    size_t most; /* Rollouts at once. */
    size_t running;
    struct upstreams *upstreams;
    void (*on_room)(void *arg);
    void *arg;
    struct balancer balancer;
    struct load_reader *reader; /* NULL unless it adapts. */
};

/* One that `adapts` follows the servers' metrics up to `most`, or else stays at FIRST_LIMIT.
 * `on_room` is then called when there may be more room. */
void throttle_init(struct throttle *t, const struct target *target, struct upstreams *upstreams,
                   size_t most, bool adapts, void (*on_room)(void *arg), void *arg);
void throttle_free(struct throttle *t);

/* If there is room, `*replica` is where, or 0 for anywhere. */
bool throttle_has_room(struct throttle *t, size_t *replica);

/* A group's running rollouts, or their replica, have changed. */
void throttle_move(struct throttle *t, struct berth *berth, struct berth to);
