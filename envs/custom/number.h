/* Numbers as answers are written. */
#pragma once

#include "base/buf.h"

/* Reads the whole of `text` as a finite number: 12, -0.5, 1e3, 1,234.5, $12, 3/4 or \frac{3}{4},
 * with or without a full stop after it. */
bool number_parse(struct span text, long double *value);

/* Whether both are written as integers, and not the same one. A long double holds only 19 digits.
 */
bool number_integers_differ(struct span a, struct span b);
