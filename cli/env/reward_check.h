/* The table that `rollq env check` prints. */
#pragma once

#include "envs/env.h"

/* Scores a few kinds of made-up reply on every one of `examples`, and prints the means. Fails if
 * a gold answer is marked wrong, or check_earning does. They are the first of `total`. Blocks. */
bool check_rewards(struct env *env, const json_t *examples, size_t total, struct error *err);
