/* Files of data sets on the Hugging Face Hub, downloaded once into the user's cache. */
#pragma once

#include "envs/data/row.h"

struct hub_file {
    const char *repo;     /* "owner/name" */
    const char *revision; /* Not escaped, such as "refs/convert/parquet"; NULL means "main". */
    const char *path;
    const char *sha256; /* Lower-case hex, or NULL where none is known. */
};

/* Downloads `file` unless it is in the cache, and reads it as data_read_file does. Blocks. */
bool hub_read(const struct hub_file *file, row_fn on_row, void *arg, struct error *err);
