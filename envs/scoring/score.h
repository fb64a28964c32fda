/* What scoring a rollout gives. */
#pragma once

#include <stdint.h>

#include "base/chat.h"

enum { ENV_MAX_METRICS = 64, RUBRIC_MAX_REWARDS = 16 };

/* Starts as {0}, and keeps its contents between the calls of one scoring. */
struct score {
    double reward;
    double correctness; /* The metric that says whether the answer is right. */
    bool has_answer;    /* Whether the parser found one. */
    bool lacks_box;     /* A boxed parser found none, and so may have taken the whole reply. */
    struct buf parsed;  /* Its `data` is NULL if the parser gave no text. */
    json_t *notes;      /* Texts by name, or NULL. */
    double terms[RUBRIC_MAX_REWARDS]; /* Of `reward`, which must not depend on the order they come
                                         in. */
    size_t metric_count;
    struct metric metrics[ENV_MAX_METRICS];
};

/* How a rollout ended. A count is -1 if it was not saved. */
struct rollout_facts {
    enum stop stop;
    int64_t input_tokens, output_tokens;
};

/* A rollout that has stopped, and where its score goes. */
struct stopped_rollout {
    const struct transcript *completion;
    struct rollout_facts facts;
    struct score *score;
};

static inline void score_free(struct score *score)
{
    buf_free(&score->parsed);
    json_decref(score->notes);
    score->notes = NULL;
}
