/* Regular expressions in Python's syntax, with a bound on the work of a search. */
#pragma once

#include "base/fields.h"

struct pattern;

/* Compiles the string at `key`. Returns NULL if there is none, or after a problem. */
struct pattern *pattern_read(struct fields *f, const char *key);

/* For a `source` of our own. */
struct pattern *pattern_new(const char *source);
void pattern_free(struct pattern *p);

/* Of the last match in `text`: the group named `answer`, or else the first group that took part,
 * or else all of it. Returns false if nothing matches, and also sets `err` if it gave up. */
bool pattern_find_last(const struct pattern *p, struct span text, struct span *found,
                       struct error *err);
