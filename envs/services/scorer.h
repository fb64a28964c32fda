/* The `http` reward: a user's service scores the rollout.
 *
 * It is sent {"prompt", "completion", "parsed", "answer", "info"}, and replies with a number or
 * an object of named numbers. Any other reply is a failure. */
#pragma once

#include "envs/scoring/rubric.h"
#include "envs/services/service.h"

struct scorer {
    struct service service;
    json_t *weights; /* By name. */
    json_t *names;   /* The names it has sent so far, as keys, which metrics point to. */
};

/* Reads the reward's own keys into `s`, which the reward then points to. */
struct reward scorer_open(struct scorer *s, struct fields *f);
void scorer_free(struct scorer *s);

/* Checks that something answers at the URL, without asking for a score. Blocks. */
bool scorer_check(const struct scorer *s, struct error *err);
