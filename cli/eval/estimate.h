/* A mean over rollouts, and how sure it is. The rollouts of one example are alike, so it is the
 * examples that count as the sample. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct moments {
    size_t count;
    double mean, squares;
};

void moments_add(struct moments *m, double value);

/* Of the population. */
double moments_deviation(const struct moments *m);

/* Starts as {0}. */
struct estimate {
    struct moments all;
    struct example_sum {
        double sum;
        size_t count;
    } *examples;
    size_t capacity;
};

void estimate_add(struct estimate *e, size_t example, double value);
void estimate_free(struct estimate *e);

/* Returns false if it has no value for that example. */
bool estimate_mean_of(const struct estimate *e, size_t example, double *mean);

struct interval {
    double low, high;
};

/* The 95% confidence interval of the mean: Student's t times the standard error, clustered by
 * example. It may reach beyond the values' range, and has no width if all examples have one mean.
 * Returns false with fewer than two examples. */
bool estimate_interval(const struct estimate *e, struct interval *interval);
