/* Numbers as answers are written. */
#pragma once

#include "base/buf.h"

/* Reads the whole of `text` as a finite number: 12, -0.5, 1e3, 1,234.5, $12, 3/4 or \frac{3}{4},
 * with or without a full stop after it. */
bool number_parse(struct span text, long double *value);
