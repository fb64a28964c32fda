/* What an evaluation is to do. It owns what it points to, but for the two strings. */
#pragma once

#include "envs/env.h"

struct plan {
    struct env *env;
    json_t *env_args;
    bool names_service;   /* The user gave the env_url_arg. */
    json_t *examples;     /* A list. An example's id is its index in the split. */
    int64_t shuffle_seed; /* Negative if they are the first. */
    size_t *ids, *places; /* Each the inverse of the other, for the whole split; or NULL. */
    size_t split_size;
    char *env_print; /* Of a TOML environment's definition, or NULL. */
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

/* Takes `count` examples, or all for -1. A larger count gives the same ones first. */
bool plan_load(struct plan *plan, int64_t count, struct error *err);
void plan_free(struct plan *plan);

size_t plan_id_of(const struct plan *plan, size_t place);

/* Where the example with that id is in `examples`; plan_examples or more if it is not. */
size_t plan_place_of(const struct plan *plan, const json_t *id);
