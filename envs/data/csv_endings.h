/* duckdb refuses a file whose rows end now with LF and now with CRLF, as joined files do. Private
 * to envs/data/. Both functions read `in` from its start. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

bool csv_endings_are_mixed(FILE *in, char separator);

/* A copy in memory whose rows all end with LF, or NULL with `errno` set. Line breaks inside quotes
 * stay as they are. */
FILE *csv_endings_unify(FILE *in, char separator);
