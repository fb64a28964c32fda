/* A story's `culprit_ids`. */
#pragma once

#include "base/json.h"

/* A new list of at least one name, or NULL. `value` is a list of names, such a list as Python
 * prints it, or one name. */
json_t *culprits_read(const json_t *value);

/* Whether `name` is one of them, after trimming and case folding. */
bool culprits_include(const json_t *value, struct span name);
