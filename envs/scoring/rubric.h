/* A parser and a list of weighted rewards: how every environment scores a rollout. */
#pragma once

#include "base/fields.h"
#include "envs/remote/exchange.h"
#include "envs/scoring/parser.h"
#include "envs/scoring/score.h"

enum { RUBRIC_MAX_REWARDS = 16, RUBRIC_MAX_NAMES = 256 };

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

/* One of `measure` and `measure_with` is set, or else `ask` and `read` are. */
struct reward {
    const char *name;
    double weight;
    double (*measure)(const struct attempt *attempt);
    double (*measure_with)(const void *arg, const struct attempt *attempt);

    /* Fills in the request of `exchange`. Returning false means that there is nothing to ask
     * about, and the metric is 0. */
    bool (*ask)(void *arg, const struct attempt *attempt, struct env_exchange *exchange);
    /* Sets `value` from the service's reply. It may add unweighted metrics to `score`. */
    bool (*read)(void *arg, const struct http_reply *reply, double *value, struct score *score,
                 struct error *err);
    void *arg; /* The reward's own settings and state. */
};

struct rubric {
    struct parser parser;
    struct reward rewards[RUBRIC_MAX_REWARDS];
    size_t count;
    size_t correctness_at; /* The reward that says whether the answer is right. */
    bool ignores_gold;     /* That reward need not give 1 to the gold answer. */
};

static inline struct reward reward_of(const char *name, double weight,
                                      double (*measure)(const struct attempt *attempt))
{
    return (struct reward){.name = name, .weight = weight, .measure = measure};
}

void rubric_add(struct rubric *rubric, struct reward reward);
bool rubric_has(const struct rubric *rubric, const char *name);

/* As env_score. */
enum env_status rubric_score(const struct rubric *rubric, const json_t *example,
                             const struct transcript *completion, struct env_exchange *exchange,
                             struct score *score, struct error *err);

/* Fails if `value` is not finite, the name is taken or there are too many metrics. */
bool score_add_metric(struct score *score, const char *name, double value, struct error *err);

/* The same for a name from outside, of which a copy is kept in the object `names`. */
bool score_add_named(struct score *score, json_t *names, const char *name, double value,
                     struct error *err);

/* Measures that several environments share. */
double reward_exact(const struct attempt *attempt);
double reward_format(const struct attempt *attempt);
double reward_has_box(const struct attempt *attempt);
double reward_turns(const struct attempt *attempt);
double reward_tool_calls(const struct attempt *attempt);

/* A NULL `tool` counts them all. */
double attempt_count_calls(const struct attempt *attempt, const char *tool);
