/* Writes metrics in Prometheus's text format. Every name gets the prefix "rollq_". */
#pragma once

#include <stdint.h>

#include "base/buf.h"

enum { HISTOGRAM_MAX_BOUNDS = 16 };

/* Starts as {.bounds = ..., .bound_count = ...}, with the bounds rising. */
struct histogram {
    const double *bounds;
    size_t bound_count;
    uint64_t counts[HISTOGRAM_MAX_BOUNDS + 1];
    double sum;
};

void histogram_add(struct histogram *h, double value);

/* Label names and values in turn. A value may be any UTF-8. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Precedes the samples of a metric. `type` is "counter", "gauge" or "summary". */
void metrics_describe(struct buf *out, const char *name, const char *type, const char *help);
void metrics_sample(struct buf *out, const char *name, const char *const *labels, double value);

/* Whole metrics that have no labels. */
void metrics_counter(struct buf *out, const char *name, const char *help, double value);
void metrics_gauge(struct buf *out, const char *name, const char *help, double value);
void metrics_histogram(struct buf *out, const char *name, const char *help,
                       const struct histogram *h);
