/* Mean reward by step, in bounded memory: when it is full, neighbouring steps share a point. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct series_point {
    int64_t first_step, last_step;
    double sum;
    uint64_t count;
};

/* Starts as {.limit = ...}, which is at least 2. */
struct series {
    size_t limit;
    unsigned halvings;           /* A point covers up to 2 ** halvings steps. */
    struct series_point *points; /* In order of step. */
    size_t count, capacity;
};

/* Steps are not negative, and may come in any order. */
void series_add(struct series *s, int64_t step, double sum, uint64_t count);

/* Drops every point that holds anything from after `step`. */
void series_cut(struct series *s, int64_t step);

void series_free(struct series *s);
