/* Streams the rows of a data file, holding one at a time.
 *
 * The extension picks Parquet (.parquet) or a table of cells (.csv, .tsv). Anything else is JSON:
 * objects one after another (JSON Lines), a list of objects, or, unless it is named .jsonl, one
 * object whose values are all objects (rows keyed by id). Any other JSON document is one row.
 *
 * These block, and `err` must start out clear. A file without rows is an error. */
#pragma once

#include "envs/data/row.h"

bool data_read_file(const char *path, row_fn on_row, void *arg, struct error *err);
bool data_read_file_with(const char *path, struct row_selection rows, row_fn on_row, void *arg,
                         struct error *err);

/* JSON Lines, or a list of objects, from standard input. */
bool data_read_stdin(row_fn on_row, void *arg, struct error *err);

/* JSON held in memory; `name` stands for the file in messages. */
bool data_read_text(const char *name, struct span text, row_fn on_row, void *arg,
                    struct error *err);
