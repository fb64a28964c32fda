/* Whether a model that knows the answer, and does as the prompt asks, earns the reward for it.
 * Only the rewards that say whether an answer is right are tried. These block. */
#pragma once

#include "base/rng.h"
#include "envs/env.h"

enum { EARNING_SAMPLE_SIZE = 32 };

/* Warns of each kind of right answer that earns nothing, and fails if one surely does so on most of
 * `examples`. It may call a scorer. The stored answer itself is left for the caller to report. */
bool check_earning(struct env *env, const json_t *examples, struct error *err);

/* Drawn evenly from the examples on offer, the same each time. Starts as {0}. */
struct earning_sample {
    json_t *examples[EARNING_SAMPLE_SIZE];
    size_t numbers[EARNING_SAMPLE_SIZE];
    size_t offered;
    struct rng rng;
};

void earning_sample_offer(struct earning_sample *sample, json_t *example);
void earning_sample_free(struct earning_sample *sample);

/* The same check, which only warns, and does nothing unless env_compares_for_free. */
void earning_sample_check(const struct earning_sample *sample, struct env *env);

/* That, on a sample of a list. `numbers` has each example's number, or is NULL for its place. */
void earning_check_some(struct env *env, const json_t *examples, const size_t *numbers);
