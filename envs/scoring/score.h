/* What scoring a rollout gives. */
#pragma once

#include "base/chat.h"

enum { ENV_MAX_METRICS = 32 };

/* Starts as {0}, and keeps its contents between the calls of one scoring. */
struct score {
    double reward;
    double correctness; /* The metric that says whether the answer is right. */
    bool has_answer;    /* Whether the parser found one. */
    struct buf parsed;  /* Its `data` is NULL if the parser gave no text. The caller frees it. */
    size_t metric_count;
    struct metric metrics[ENV_MAX_METRICS];
};
