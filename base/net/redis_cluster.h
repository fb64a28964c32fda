/* For redis.c: a cluster's map, and a link to each primary, opened when it is first needed.
 *
 * A redirection is not followed. It closes the link and renews the map, and whoever sent the
 * command sends it again. */
#pragma once

#include "base/net/redis_link.h"
#include "base/net/redis_slots.h"

struct redis_cluster {
    struct redis_slots slots;
    struct redis_confirmation confirmation; /* For the links that are opened from now on. */

    /* Private. */
    struct redis_link *home;
    struct list peers;
    bool is_renewing;
    uint64_t renewed_ms;
};

/* The map is read through `home`, and the other links are like it. */
struct redis_cluster *redis_cluster_new(struct redis_link *home);

/* Accepts NULL. Outstanding callbacks are dropped. */
void redis_cluster_free(struct redis_cluster *c);

/* `home` must be open. */
void redis_cluster_renew(struct redis_cluster *c);

/* The link to the node that has `key`, which may be closed. If none has, any node will say so. */
struct redis_link *redis_cluster_link(struct redis_cluster *c, const char *key);

/* Opens a link of this cluster's unless it is open. */
void redis_cluster_open(struct redis_cluster *c, struct redis_link *link);

/* UINT64_MAX unless the link is ready. If it is not, or lags, this sees to a remedy. */
uint64_t redis_cluster_backlog(struct redis_cluster *c, struct redis_link *link);
