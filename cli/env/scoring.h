/* Scoring for commands that have a transcript already. */
#pragma once

#include "envs/env.h"

struct scoring;

/* `env` is borrowed. */
struct scoring *scoring_new(struct env *env);
void scoring_free(struct scoring *s);

/* Blocks, and waits a few seconds for a scorer that is away. `score` starts as {0}. */
bool score_and_wait(struct scoring *s, const json_t *example, const struct transcript *completion,
                    struct score *score, struct error *err);
