/* The part of a run file that says what to roll out: [sampling], [[env]], [eval] and [val]. */
#pragma once

#include "cli/run/run_plan.h"

/* Fills in `file->sources`, and `sources`, `eval` and `val` in its settings. */
void run_sources_read(struct run_file *file, struct fields *top, int64_t group_size);
