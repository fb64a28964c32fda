/* Running statistics of an evaluation. Failed rollouts are counted, and are in no other figure. */
#pragma once

#include "cli/eval/plan.h"
#include "cli/eval/scores.h"
#include "proto/figures.h"

#define PASS_THRESHOLD 0.5

struct example_tally {
    uint32_t scored, passed;
    double first_reward;
    bool has_spread;
    uint32_t measured, right, wrong; /* By correctness, which is not saved. */
};

struct tally {
    const struct plan *plan;
    struct example_tally *examples;
    double *rewards; /* By example and then rollout; NULL when there are too many to show. */
    struct scores scores;
    struct estimate truncated, seconds, input_tokens, output_tokens;
    struct figures figures; /* Of the rollouts that this process ran. */
    size_t failed;
    json_t *stops, *errors; /* Counts by text. */
    json_t *sample;         /* A scored rollout of the first example that has one. */
};

void tally_init(struct tally *t, const struct plan *plan);
void tally_free(struct tally *t);

/* The output's example must be in the plan, and must still lack a rollout. */
void tally_add(struct tally *t, json_t *output);

static inline size_t tally_scored(const struct tally *t)
{
    return t->scores.reward.all.count;
}

static inline size_t tally_finished(const struct tally *t)
{
    return tally_scored(t) + t->failed;
}

/* The name of what must reach PASS_THRESHOLD: the environment's correctness, or else the reward. */
const char *tally_pass_metric(const struct tally *t);

struct pass_rates {
    double any, all; /* pass@k and pass^k. */
};

/* Over the examples with at least `k` scored rollouts. Returns false if there are none. */
bool tally_pass_rates(const struct tally *t, size_t k, struct pass_rates *rates);

/* For a rollout of that example that this process ran. */
void tally_note_correctness(struct tally *t, size_t place, double correctness);

/* As findings_of gives them. An example's rollouts count as a group. */
json_t *tally_findings(const struct tally *t);
