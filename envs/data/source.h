/* The `data` argument: a file, a folder, "sample", or absent, which means a download. */
#pragma once

#include "base/fields.h"
#include "envs/data/hub.h"
#include "envs/data/reader.h"

struct data_source {
    enum { DATA_HUB, DATA_SAMPLE, DATA_PATH } kind;
    char *path; /* DATA_PATH only. */
};

/* Where one table of a data set, such as a split or a corpus, lies in each kind of source. */
struct data_table {
    const char *const *paths; /* In a folder, best first, ending with NULL. */
    struct hub_file hub;
    const char *sample; /* Compiled-in JSON Lines. */
    struct row_selection rows;
    bool names_one_file; /* A user wrote the name, so the first shard stands only for itself. */
};

/* As file_resolve, and "~/" is the home folder: no shell has seen a path from TOML or JSON. */
char *data_resolve_path(const char *folder, const char *path);

/* Reads the argument `data`, which is relative to `folder`. Touches no file. */
struct data_source data_source_from_args(struct fields *args, const char *folder);
void data_source_free(struct data_source *source);

/* Whether `data` names one file, which then stands for whichever table is asked for. */
bool data_source_is_file(const struct data_source *source);

/* The first of the NULL-terminated `paths` that is in `folder`, which the caller frees, or NULL.
 * Leading folders of a path may be missing, if `folder` itself has their names: "a/b/c.json" is
 * also found as "c.json" in ".../a/b". */
char *data_find_exact(const char *folder, const char *const *paths);

/* As data_read_file_with, for `first` and any shards that follow it. */
bool data_read_shards(const char *first, struct row_selection rows, row_fn on_row, void *arg,
                      struct error *err);

/* Passes each row of `table` to `on_row`. Blocks, and may download. `err` must start out clear. */
bool data_read(const struct data_source *source, const struct data_table *table, row_fn on_row,
               void *arg, struct error *err);
