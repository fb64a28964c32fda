/* The latest mean reward of each training example, kept while the run has pools. The scripts write
 * them as the bytes of these floats. */
#pragma once

#include <math.h>

#include "base/net/resp.h"
#include "proto/settings.h"

/* By source, as long as its examples; NULL for a source that has no pools. */
struct example_scores {
    float *of[SETTINGS_MAX_SOURCES];
};

/* Redis pads a string with zero bytes, so those mean no score, and a score of 0 is kept as -0. */
static inline bool score_is_set(float score)
{
    return score != 0 || signbit(score);
}

static inline float score_of(double mean_reward)
{
    float score = (float)mean_reward;
    return score == 0 ? -0.0F : score;
}

enum example_pool { POOL_NONE, POOL_EASY, POOL_HARD, POOLS };

extern const char *const POOL_NAMES[POOLS];

enum example_pool pool_of(const struct settings *s, float score);

/* Adds to `counts`. */
void example_scores_count(const struct example_scores *scores, const struct settings *s,
                          size_t source, int64_t counts[POOLS]);
void example_scores_free(struct example_scores *scores);

/* For this folder. `list` has a string for each source, or is empty. */
struct example_scores example_scores_parse(const redisReply *list, const struct settings *s);
