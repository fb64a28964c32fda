/* What an inference server says of itself at /metrics. */
#pragma once

#include "base/buf.h"

struct load {
    double running, waiting;    /* Requests. */
    double kv_usage;            /* From 0 to 1, of the fullest cache behind the URL. */
    double preemptions, tokens; /* Since it started. */
};

/* Reads Prometheus's text format, in any of the names of proto/dialect_table.c. Returns false
 * unless it has both counts of requests. */
bool load_parse(struct load *load, struct span text);
