/* A run's series as JSON Lines, each row once it is whole.
 *
 * A line {run, id, generation, model} comes first, and again after a rewind, when every row that
 * still holds follows anew. The rest are {step, values}, where a value's name is KIND/ENV/FIGURE.
 */
#pragma once

#include <stdio.h>

#include "proto/store/create.h"
#include "proto/store/series.h"

/* Starts as {.name = ..., .out = ...}. */
struct series_feed {
    const char *name; /* The run's. */
    FILE *out;
    bool is_final; /* The run has ended, and all is written. */

    /* Private. */
    struct stored_run run;
    bool has_begun;
    int64_t generation;
    int64_t next_steps[SETTINGS_MAX_SOURCES];
};

/* Writes what is new. Blocks. Fails if Redis does; see ferror for `out`. */
bool series_feed_catch_up(struct series_feed *feed, struct redis *redis, struct error *err);
void series_feed_free(struct series_feed *feed);
