/* Files of data sets on the Hugging Face Hub, downloaded once into the user's cache. */
#pragma once

#include "base/error.h"

struct hub_file {
    const char *repo;     /* "owner/name" */
    const char *revision; /* Not escaped, such as "refs/convert/parquet"; NULL means "main". */
    const char *path;
    const char *sha256; /* Lower-case hex, or NULL where none is known. */
};

/* Downloads `file` unless it is in the cache. Returns its path there, which the caller frees, or
 * NULL. Blocks. */
char *hub_fetch(const struct hub_file *file, struct error *err);

/* The same and, if `first` is a `0000.parquet`, puts the shards that follow it beside it. It must
 * name its revision. */
char *hub_fetch_shards(const struct hub_file *first, struct error *err);
