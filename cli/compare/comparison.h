/* Two evaluations, example by example. */
#pragma once

#include "cli/compare/saved_eval.h"

/* What `rollq compare --json` prints. NULL if no example is scored in both. */
json_t *comparison_make(const struct saved_eval *a, const struct saved_eval *b,
                        const struct roster *roster, struct error *err);

/* Lists at most `shown` of the examples that changed. */
void comparison_print(json_t *comparison, size_t shown);
