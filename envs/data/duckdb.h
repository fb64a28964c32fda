/* Runs a query in the `duckdb` program. Private to envs/data/.
 *
 * The data file is handed over as an open descriptor, so its name never becomes SQL or a glob. */
#pragma once

#include <stdio.h>

#include "envs/data/row_sink.h"

/* The data file, as a query names it. */
#define DUCKDB_INPUT "'/dev/fd/0'"
#define DUCKDB_READ_PARQUET "FROM read_parquet(" DUCKDB_INPUT ")"

/* Passes on each row of the result. */
bool duckdb_read(FILE *input, const char *query, struct row_sink *sink);

/* Writes the result to `output` as JSON Lines. `name` stands for `input` in messages. */
bool duckdb_copy(FILE *input, const char *name, const char *query, FILE *output, struct error *err);
