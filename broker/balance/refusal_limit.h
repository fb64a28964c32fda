/* How many rollouts a replica should have that answers some with status 429. No I/O, and no clock.
 */
#pragma once

#include "broker/balance/traffic.h"
#include "proto/wire.h"

/* Starts as {.rollouts = INFINITY}. */
struct refusal_limit {
    double rollouts;

    /* Private. */
    double growth; /* The share that the next rise adds. */
    double answers, refusals;
};

void refusal_limit_add(struct refusal_limit *l, const struct wire_replies *replies);

/* Once a second. */
void refusal_limit_tick(struct refusal_limit *l, struct traffic traffic);
