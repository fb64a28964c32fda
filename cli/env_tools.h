/* What the commands that work on one environment share. */
#pragma once

#include "envs/env.h"

/* `args` is the JSON text of -a. Paths in it are relative to the current folder. */
struct env *open_env_with_args(const char *id, const char *args, struct error *err);

/* Scores one transcript, making any remote calls itself and retrying them a few times. Blocks.
 * `score` starts as {0}. */
bool score_and_wait(struct env *env, const json_t *example, const struct transcript *completion,
                    struct score *score, struct error *err);

/* Logs `err` if it is set, or a failure to write the results, and returns the exit status. */
int finish_command(struct error *err);
