/* `rollq track --wandb` beside a broker, for as long as that serves. */
#pragma once

#include <sys/types.h>

#include "base/json.h"

/* `table` is the run file's [wandb], or NULL. Returns 0, having said why, if it cannot start: the
 * run does not depend on it. */
pid_t tracker_start(const char *run, const char *redis_url, const json_t *table);

/* Has it log what is left, and waits for that. Accepts 0. */
void tracker_finish(pid_t pid);
