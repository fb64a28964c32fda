/* The reward and each metric of saved or running rollouts, by example. */
#pragma once

#include "cli/eval/estimate.h"
#include "envs/env.h"

/* Starts as {0}. */
struct scores {
    struct estimate reward;
    struct metric_estimate {
        char *name;
        struct estimate values; /* Of the rollouts that have it. */
    } metrics[ENV_MAX_METRICS];
    size_t metric_count;
};

/* `output` is a scored line of results.jsonl. */
void scores_add(struct scores *s, size_t example, json_t *output);
void scores_free(struct scores *s);

/* NULL if no rollout had it. */
const struct estimate *scores_metric(const struct scores *s, const char *name);

/* {mean, std, count, ci95}. What is not known is null. */
json_t *estimate_to_json(const struct estimate *e);

/* "0.412 to 0.588", or nothing. */
void estimate_write_interval(const struct estimate *e, struct buf *out);
