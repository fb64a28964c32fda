/* What some groups of one environment came to. Each figure is a mean, kept as a sum and a count so
 * that any two sets can be added. docs/monitoring.md says what each is. */
#pragma once

#include "base/json.h"

/* Workers send them by position, so a new one goes last. */
enum figure {
    FIGURE_REWARD,
    FIGURE_CORRECTNESS,
    FIGURE_TRUNCATED,
    FIGURE_UNPARSED,
    FIGURE_OUT_OF_TURNS,
    FIGURE_TURNS,
    FIGURE_INPUT_TOKENS,
    FIGURE_OUTPUT_TOKENS,
    FIGURE_LENGTH_SHARE,
    FIGURE_LOGPROB,
    FIGURE_TOOL_ERRORS,
    FIGURE_SAME_ANSWER,
    FIGURE_SAME_REPLY,
    FIGURE_SIGNAL,
    FIGURE_ALL_RIGHT,
    FIGURE_ALL_WRONG,
    FIGURE_STALENESS,
    FIGURE_FILTERED,
    FIGURE_EXPIRED,
    FIGURE_FAILED,
    FIGURES,
};

enum { FIGURES_MAX_METRICS = 128 };

struct mean {
    double sum, count;
};

/* Starts as {0}. */
struct figures {
    struct mean of[FIGURES];
    struct named_mean {
        char *name;
        struct mean mean;
    } *metrics;
    size_t metric_count, capacity;
};

void figures_free(struct figures *f);

static inline void figures_note(struct figures *f, enum figure figure, double value)
{
    f->of[figure].sum += value;
    f->of[figure].count++;
}

/* 0 if there is nothing to average. */
static inline double figures_mean(const struct figures *f, enum figure figure)
{
    return f->of[figure].count ? f->of[figure].sum / f->of[figure].count : 0;
}

void figures_add_metric(struct figures *f, struct span name, struct mean mean);
void figures_add(struct figures *f, const struct figures *more);

/* As a worker commits them, in msgpack. What cannot be read adds nothing. */
void figures_pack(const struct figures *f, struct buf *out);
void figures_add_packed(struct figures *f, struct span packed);

/* As they are stored: {name: [sum, count]}. A metric's name begins with "metrics/". */
json_t *figures_to_json(const struct figures *f);
void figures_add_json(struct figures *f, json_t *stored);

/* {name: mean}. */
json_t *figures_means(const struct figures *f);
