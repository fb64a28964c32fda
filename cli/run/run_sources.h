/* The part of a run file that says what to roll out: [sampling], [[env]], [eval] and [val]. */
#pragma once

#include "cli/run/run_file.h"

/* Fills in `file->sources`, and `sources`, `eval` and `val` in its settings. `env_ratios` is that
 * key of `buffer`. */
void run_sources_read(struct run_file *file, struct fields *top, struct fields *buffer,
                      int64_t group_size);

/* Accepts the keys in the NULL-terminated `keys`, and lists those that are present in `notice`. */
void run_accept_keys(struct fields *f, const char *const *keys, struct buf *notice);
