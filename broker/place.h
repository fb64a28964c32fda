/* Finds a task a worker and a replica, or says what stands in the way. */
#pragma once

#include "broker/balance/balancer.h"
#include "broker/member.h"

/* What keeps a run from starting more. */
enum bottleneck {
    BOTTLENECK_NONE, /* It has nothing more to start. */
    BOTTLENECK_TRAINER,
    BOTTLENECK_STRAGGLERS, /* Pacing admits no more until slow groups end. */
    BOTTLENECK_SERVERS,
    BOTTLENECK_SERVICE,
    BOTTLENECK_WORKERS,
    BOTTLENECK_CAP, /* max_inflight_rollouts. */
    BOTTLENECKS,
};

struct place {
    struct member *worker; /* NULL if there is no room. */
    size_t replica;
};

struct place place_find(const struct list *members, struct balancer *balancer,
                        const struct task_info *task, int64_t rollouts);

/* How many more rollouts the replicas that some worker can use might take. */
int64_t place_room(const struct list *members, const struct balancer *balancer);

/* Whether a replica that some worker can use has room. */
bool place_has_replica(const struct list *members, const struct balancer *balancer);

/* For when tasks of so many rollouts are ready. */
enum bottleneck place_bottleneck(const struct list *members, const struct balancer *balancer,
                                 int64_t rollouts);

/* Tells the balancer what the workers would send to servers of which nothing is known. */
void place_share_credit(const struct list *members, struct balancer *balancer);
