/* Keeps a broker and its workers running, and stops them in order. */
#pragma once

#include <stddef.h>

#include "cli/supervise/private_redis.h"

enum { SUPERVISOR_MAX_WORKERS = 1024 };

/* Each argv is for this same program, and ends with NULL. A child that is killed by a signal is
 * started again, a limited number of times, and so is `redis` unless that is NULL. Returns when the
 * children have ended, with the broker's exit status, or 128 plus the signal that stopped us. */
int supervise(const char *const *first_broker_argv, const char *const *broker_argv,
              const char *const *worker_argv, size_t workers, struct private_redis *redis);
