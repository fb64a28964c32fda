/* A parser and a list of weighted rewards: how every environment scores a rollout. */
#pragma once

#include "envs/env.h"
#include "envs/parser.h"

enum { RUBRIC_MAX_REWARDS = 16 };

/* What a reward looks at. */
struct attempt {
    const json_t *example; /* Only `answer` is sure to be there. */
    const struct transcript *completion;
    const struct replies *replies;
    const struct parser *parser;
    bool has_answer;
    struct span answer; /* Normalised; empty if there is none. */
    struct span gold;   /* Trimmed. */
};

/* Either `measure` is set, or `ask` and `read` are. */
struct reward {
    const char *name;
    double weight;
    double (*measure)(const struct attempt *attempt);

    /* Fills in the request of `exchange`. Returning false means that there is nothing to ask
     * about, and the metric is 0. */
    bool (*ask)(void *service, const struct attempt *attempt, struct env_exchange *exchange);
    /* Sets `value` from the service's reply. It may add unweighted metrics to `score`. */
    bool (*read)(void *service, const struct http_reply *reply, double *value, struct score *score,
                 struct error *err);
    void *service;
};

struct rubric {
    struct parser parser;
    struct reward rewards[RUBRIC_MAX_REWARDS]; /* The first says whether the answer is right. */
    size_t count;
};

static inline struct reward reward_of(const char *name, double weight,
                                      double (*measure)(const struct attempt *attempt))
{
    return (struct reward){.name = name, .weight = weight, .measure = measure};
}

void rubric_add(struct rubric *rubric, struct reward reward);

/* As env_score. */
enum env_status rubric_score(const struct rubric *rubric, const json_t *example,
                             const struct transcript *completion, struct env_exchange *exchange,
                             struct score *score, struct error *err);

/* Fails if `value` is not finite or there are too many metrics. */
bool score_add_metric(struct score *score, const char *name, double value, struct error *err);

/* Measures that several environments share. */
double reward_exact(const struct attempt *attempt);
double reward_format(const struct attempt *attempt);
double reward_has_box(const struct attempt *attempt);
