/* Runs a query in the `duckdb` program. Private to envs/data/.
 *
 * The data file is handed over as an open descriptor, so its name never becomes SQL or a glob. */
#pragma once

#include <stdio.h>

#include "envs/data/row.h"

/* The data file, as a query names it. */
#define DUCKDB_INPUT "'/dev/fd/3'"
#define DUCKDB_READ_PARQUET "FROM read_parquet(" DUCKDB_INPUT ")"

/* Passes on each row of the result. `row` is as for json_rows_read. */
bool duckdb_read(FILE *input, const char *query, struct row *row, row_fn on_row, void *arg);

/* Writes the result to `output` as JSON Lines. `name` stands for `input` in messages. */
bool duckdb_copy(FILE *input, const char *name, const char *query, FILE *output, struct error *err);
