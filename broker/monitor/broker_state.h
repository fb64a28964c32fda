/* How the broker stands at one instant. */
#pragma once

#include "broker/worker_pool.h"

enum role {
    ROLE_STARTING,
    ROLE_STANDBY,
    ROLE_SERVING, /* Even while Redis is away, since workers still talk to it. */
    ROLE_ENDED,
};

/* The pointers are valid until the loop's next turn. */
struct broker_state {
    enum role role;
    struct scheduler_view view;
    const struct worker_pool *pool; /* May be NULL. */
    const struct balancer *balancer;
    const struct curriculum *curriculum; /* May be NULL. */
    json_t *set_aside;                   /* As in set_aside.h, or NULL. */
    json_t *findings;                    /* As diagnosis_make gives them, or NULL. */
    double rate;                         /* Delivered rollouts a second. */
    double seconds_left;                 /* 0 if it cannot be told. */
};

static inline bool broker_state_is_active(const struct broker_state *state)
{
    return state->role == ROLE_SERVING || state->role == ROLE_ENDED;
}

static inline const char *wait_key(enum wait wait)
{
    return (const char *[]){"nothing", "trainer", "workers", "inference", "service", "redis"}[wait];
}

static inline const char *bottleneck_key(enum bottleneck bottleneck)
{
    return (const char *[]){"nothing", "trainer", "stragglers", "servers",
                            "service", "workers", "cap"}[bottleneck];
}
