/* Reads a stored group record where it lies. Its texts and arrays are never copied, so a large
 * group takes little more memory than its bytes. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/json.h"

struct record;

/* Borrows `bytes`. Checks the format, that JSON can hold it all, and that each segment's arrays
 * agree. A group that `is_unscored` has failed, so its rollouts need no rewards. */
struct record *record_open(struct span bytes, bool is_unscored, struct error *err);
void record_free(struct record *r);

/* A field of the group, such as "seq", or -1 if that is no whole number. */
int64_t record_number(const struct record *r, const char *key);

size_t record_rollout_count(const struct record *r);
double record_reward(const struct record *r, size_t rollout);

/* Prints a line of JSON: the fields of the object `first`, and then the record's, with the
 * segments' arrays as lists of numbers. */
void record_print(const struct record *r, const json_t *first, bool with_segments, FILE *file);

/* Fills the empty `out` with at most `max_bytes` of JSON, without segments. To fit, the longest
 * texts and lists lose their ends, and `is_cut` is added. Returns false if even that is too long.
 */
bool record_preview(const struct record *r, size_t max_bytes, struct buf *out);
