/* Streams a CSV file to duckdb in the one form that it reads correctly: LF at the end of every row,
 * and no line of only spaces. Cells and the count of rows stay as they are. Private to envs/data/.
 *
 * Given the file itself, duckdb takes the first line break for the ending even inside quotes, and
 * refuses the mixed endings of joined files. Its lenient mode drops characters and whole cells. */
#pragma once

#include "envs/data/duckdb.h"

/* As duckdb_read, from where `in` stands. */
bool csv_pipe_read(FILE *in, char separator, const char *query, struct row_sink *sink);
