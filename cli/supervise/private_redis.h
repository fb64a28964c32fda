/* The Redis that a run gets when none is named. It keeps its files in outputs/RUN/, and while it
 * is up, its URL is in outputs/RUN/redis.url. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Starts as {0}. */
struct private_redis {
    char *url;
    char *folder;
    pid_t pid; /* 0 when another process runs it. */
    int lock;
    unsigned port;
};

/* Starts it, and waits until it answers. A `port` of 0 means any free one. */
bool private_redis_start(struct private_redis *r, const char *run, unsigned port,
                         struct error *err);

/* Starts it again, on the same port, after its process has ended. Does not wait for it. */
bool private_redis_restart(struct private_redis *r, struct error *err);

bool private_redis_exists(const char *run);

/* As opposed to killed, after which it is started again. */
bool private_redis_was_stopped(const char *run);

/* For a run that exists: uses its Redis if that is up, and otherwise starts it. */
bool private_redis_visit(struct private_redis *r, const char *run, struct error *err);

/* Stops it if we started it. Call it whatever the result of the above. */
void private_redis_close(struct private_redis *r);
