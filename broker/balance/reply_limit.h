/* How many rollouts one replica should have, judged by its replies. No I/O, and no clock.
 *
 * A GPU slows as its batch grows, and yet does more, so time counts against a replica only when a
 * token takes several times as long as it did at a full limit before. */
#pragma once

#include "broker/balance/traffic.h"
#include "proto/wire.h"

struct reply_limit {
    double rollouts;
    bool has_backed_off;

    /* Private. */
    double growth;   /* The share that the next rise adds. */
    double token_ms; /* The least that was seen at the limit, or 0. */
    struct wire_replies sample, round;
    bool was_full; /* In this round. */
};

struct reply_limit reply_limit_start(void);

void reply_limit_add(struct reply_limit *l, const struct wire_replies *replies);

/* Once a second. Without `by_time`, only a status of 429 holds it back. */
void reply_limit_tick(struct reply_limit *l, struct traffic traffic, bool by_time);
