/* Why a model may not be learning, as far as an environment's figures show it. Pure functions,
 * whose thresholds docs/monitoring.md states. */
#pragma once

#include "proto/figures.h"

struct symptoms {
    const struct figures *recent;
    const struct figures *first; /* Of the run's first steps, if they are others; or NULL. */
    int64_t async_level, bound;  /* Of staleness. */
    bool is_training;
};

/* A new list of {finding, text}: a name for programs, and the figures and the remedy for people. */
json_t *findings_of(const struct symptoms *s);
