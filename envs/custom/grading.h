/* The [parser] table and the [[reward]] tables, made into a rubric. */
#pragma once

#include "envs/custom/answers.h"
#include "envs/reward_type.h"

/* Leaves room for the two metrics that come with tools. */
enum { GRADING_MAX_REWARDS = RUBRIC_MAX_REWARDS - 2 };

struct remote_reward {
    const struct reward_type *type;
    void *state;
    size_t index; /* Among the [[reward]] tables. */
};

/* Starts as {0}. The rubric points into it. */
struct grading {
    struct pattern *pattern;
    struct comparison comparisons[GRADING_MAX_REWARDS];
    struct remote_reward remotes[GRADING_MAX_REWARDS];
    size_t comparison_count, remote_count;
    bool needs_gold, is_costly;
};

/* Paths are relative to `folder`, which is NULL on a worker. */
void grading_open(struct grading *g, struct fields *top, const char *folder, struct rubric *rubric);
void grading_free(struct grading *g);

/* As comparison_prepare, for all the rewards. */
void grading_prepare(const struct grading *g, struct row *row, struct buf *gold, bool is_list,
                     json_t *info);

/* As env_check_scorers. */
bool grading_check(const struct grading *g, struct error *err);

/* Appends what that has learned to a list. Thawing reads it back, from item `at` on. */
void grading_freeze(const struct grading *g, json_t *learned);
bool grading_thaw(const struct grading *g, const json_t *learned, size_t at, struct error *err);
