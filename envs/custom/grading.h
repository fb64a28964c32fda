/* The [parser] table and the [[reward]] tables, made into a rubric. */
#pragma once

#include "envs/custom/answers.h"
#include "envs/services/scorer.h"

/* Leaves room for the two metrics that come with tools. */
enum { GRADING_MAX_REWARDS = RUBRIC_MAX_REWARDS - 2 };

/* Starts as {0}. The rubric points into it. */
struct grading {
    struct comparison comparisons[GRADING_MAX_REWARDS];
    struct scorer scorers[GRADING_MAX_REWARDS];
    size_t comparison_count, scorer_count;
};

void grading_open(struct grading *g, struct fields *top, struct rubric *rubric);
void grading_free(struct grading *g);

/* As comparison_prepare, for all of them. */
void grading_prepare(const struct grading *g, struct row *row, struct buf *gold, bool is_list,
                     json_t *info);
