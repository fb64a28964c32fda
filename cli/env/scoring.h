/* Scoring outside the engine, for commands that have a transcript already. */
#pragma once

#include "envs/env.h"

/* Makes any remote calls itself, and retries them a few times. Blocks. `score` starts as {0}. */
bool score_and_wait(struct env *env, const json_t *example, const struct transcript *completion,
                    struct score *score, struct error *err);
