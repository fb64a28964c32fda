/* How the commands that name a run reach it. */
#pragma once

#include "base/redis.h"
#include "cli/common/flags.h"

struct visit {
    const char *run;
    const char *redis_url;
    struct redis *redis; /* Ready, while `act` runs. */
    bool started_redis;  /* For this visit alone, so nothing else is using the run. */
    struct flag flags[2];
};

/* Points `flags`, which holds --redis, at `v`. */
void visit_init(struct visit *v);

/* Connects to --redis, else $REDIS_URL, else the run's private Redis under outputs/, else the
 * default port of this machine. Then calls `act`, and returns the exit status. */
int visit_run(struct visit *v, bool (*act)(struct visit *v, void *arg, struct error *err),
              void *arg);
