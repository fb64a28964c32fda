/* The rows of a stream of JSON. Private to envs/data/. */
#pragma once

#include <stdio.h>

#include "envs/data/row.h"

/* `row` holds `file`, `counts_lines` and `err`, and is filled in for each row. `may_be_keyed`
 * lets one object of objects be rows keyed by id, and needs a stream that can rewind. */
bool json_rows_read(FILE *in, bool may_be_keyed, struct row *row, row_fn on_row, void *arg);
