/* A parser and a list of weighted rewards: how every environment scores a rollout. */
#pragma once

#include "base/fields.h"
#include "envs/remote/exchange.h"
#include "envs/scoring/parser.h"
#include "envs/scoring/score.h"

enum { RUBRIC_MAX_NAMES = 256, MAX_NOTE_BYTES = 4096 };

/* What a reward looks at. */
struct attempt {
    const json_t *example; /* Only `answer` is sure to be there. */
    const struct transcript *completion;
    const struct replies *replies;
    const struct parser *parser;
    bool has_answer;
    struct span answer; /* Normalised; empty if there is none. */
    struct span gold;   /* Trimmed. */
    struct rollout_facts facts;
    struct score *score; /* A remote reward may add unweighted metrics and notes. */
};

/* One of `measure` and `measure_with` is set, or else `ask` and `read` are. */
struct reward {
    const char *name;
    double weight;
    double (*measure)(const struct attempt *attempt);
    double (*measure_with)(const void *arg, const struct attempt *attempt);

    /* Fills in the request of `exchange`, and returns ENV_CALL. ENV_DONE means that there is
     * nothing to ask about, and the metric is 0. `count` is 1 unless it takes the group. */
    enum env_status (*ask)(void *arg, const struct attempt *attempts, size_t count,
                           struct env_exchange *exchange, struct error *err);
    /* Sets a value for each attempt from the reply. ENV_CALL has it asked again, with
     * `exchange->memory` kept. */
    enum env_status (*read)(void *arg, const struct attempt *attempts, size_t count,
                            struct env_exchange *exchange, double *values, struct error *err);
    void *arg;               /* The reward's own settings and state. */
    const bool *takes_group; /* May be NULL. A Python function says so only once it is loaded. */
    bool compares_with_gold; /* Set only where a rubric may have several that do. */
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

bool rubric_scores_groups(const struct rubric *rubric);

/* As env_score. */
enum env_status rubric_score(const struct rubric *rubric, const json_t *example,
                             const struct stopped_rollout *group, size_t size, size_t index,
                             struct env_exchange *exchange, struct error *err);

/* Cuts `text` to MAX_NOTE_BYTES. */
void score_add_note(struct score *score, const char *name, struct span text);

/* Fails if `value` is not finite, the name is taken or there are too many metrics. */
bool score_add_metric(struct score *score, const char *name, double value, struct error *err);

/* The same for a name from outside, of which a copy is kept in the object `names`. */
bool score_add_named(struct score *score, json_t *names, const char *name, double value,
                     struct error *err);

/* Whether it has an answer, and that is `gold`. */
bool attempt_gives(const struct attempt *attempt, struct span gold,
                   bool (*equal)(struct span a, struct span b));

/* Measures that several environments share. */
double reward_exact(const struct attempt *attempt);
double reward_format(const struct attempt *attempt);
double reward_has_box(const struct attempt *attempt);
double reward_turns(const struct attempt *attempt);
double reward_tool_calls(const struct attempt *attempt);

/* A NULL `tool` counts them all. */
double attempt_count_calls(const struct attempt *attempt, const char *tool);
