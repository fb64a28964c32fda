/* How the rows of a CSV file end. Private to envs/data/. Both functions read `in` from its start.
 *
 * duckdb takes the first line break for the ending even if it is inside quotes, and refuses a file
 * whose rows end now with LF and now with CRLF, as joined files do. */
#pragma once

#include <stdio.h>

enum csv_ending { CSV_NO_ENDING, CSV_LF, CSV_CRLF, CSV_CR, CSV_LF_AND_CRLF };

enum csv_ending csv_endings_find(FILE *in, char separator);

/* A copy in memory with LF for each CRLF that ends a row and no byte order mark, or NULL with
 * `errno` set. Line breaks inside quotes stay as they are. */
FILE *csv_endings_unify(FILE *in, char separator);
