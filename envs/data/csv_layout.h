/* Finds the separator and the header of a CSV file. Private to envs/data/.
 *
 * duckdb can guess these, but it takes a title for the header, and reads a file with one uneven
 * row as a single column without a word. So it is told. */
#pragma once

#include "base/buf.h"

struct csv_layout {
    char separator;
    size_t rows_above_header;
    size_t columns; /* 0 when `head` holds nothing. */
};

/* `head` is the start of the file. */
struct csv_layout csv_layout_find(struct span head, bool prefer_tab);
