/* What scoring a rollout gives. */
#pragma once

#include "base/chat.h"

enum { ENV_MAX_METRICS = 64 };

/* Starts as {0}, and keeps its contents between the calls of one scoring. */
struct score {
    double reward;
    double correctness; /* The metric that says whether the answer is right. */
    bool has_answer;    /* Whether the parser found one. */
    struct buf parsed;  /* Its `data` is NULL if the parser gave no text. */
    json_t *notes;      /* Texts by name, or NULL. */
    size_t metric_count;
    struct metric metrics[ENV_MAX_METRICS];
};

static inline void score_free(struct score *score)
{
    buf_free(&score->parsed);
    json_decref(score->notes);
    score->notes = NULL;
}
