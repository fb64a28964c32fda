/* How the commands that name a run reach it. */
#pragma once

#include "base/net/redis.h"
#include "cli/common/flags.h"

struct run_connection {
    const char *run;
    struct redis *redis; /* Ready. */
    bool is_private;
    bool started_redis; /* For this command alone, so nothing else is using the run. */
};

/* The whole of such a command. Adds RUN and --redis to `usage`, which may have one more operand.
 * Connects to --redis, else $REDIS_URL, else the run's private Redis under outputs/, else the
 * default port of this machine. Then calls `act`, and returns the exit status. */
int run_command(struct usage usage, int argc, char **argv,
                void (*act)(const struct run_connection *c, void *arg, struct error *err),
                void *arg);

/* For a follower that is started beside the broker, which may still be loading data. Waits for up
 * to an hour. */
void run_await_creation(const struct run_connection *c);
