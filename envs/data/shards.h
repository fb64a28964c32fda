/* A table that is kept as several files. The Hub has two ways to name them:
 * `train-00000-of-00003.parquet`, perhaps with a hash before the extension, and, in the Parquet
 * that it converts, `0000.parquet`, `0001.parquet` and so on. */
#pragma once

#include "base/json.h"

enum { SHARDS_MAX = 10000 };

/* Appends each name that `train-*-of-00003.parquet` stands for, or else `name` itself. */
void shards_expand(const char *name, json_t *names);

/* For the path of an only shard: the first of however many are there instead, or NULL. Free it. */
char *shards_find_first(const char *only);

/* A new list of `first` and the files that follow it. NULL if one is missing. */
json_t *shards_list(const char *first, struct error *err);

bool shards_is_first_converted(const char *path);

/* The name of another, given the first's. Free it. */
char *shards_converted_name(const char *first, int index);
