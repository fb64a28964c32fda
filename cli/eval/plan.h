/* What an evaluation is to do. Everything in it is borrowed. */
#pragma once

#include "envs/env.h"

struct plan {
    struct env *env;
    json_t *env_args;
    json_t *examples; /* A list; an example's id is its index. */
    size_t rollouts_per_example;
    const char *model;
    const char *base_url;
    json_t *sampling; /* As it is sent. */
};

static inline size_t plan_examples(const struct plan *plan)
{
    return json_array_size(plan->examples);
}

static inline size_t plan_rollouts(const struct plan *plan)
{
    return plan_examples(plan) * plan->rollouts_per_example;
}
