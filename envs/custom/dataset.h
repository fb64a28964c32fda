/* The [data] table: the files that hold each split, on this machine or on the Hub. */
#pragma once

#include "envs/env_type.h"

/* Borrows from the environment's definition, but for `files`. */
struct dataset {
    struct fields place; /* For blaming a line later on. */
    json_t *files[2];    /* By split: a list of names, or NULL. */
    const char *hub, *revision;
    const char *rows_key; /* NULL unless a JSON document has its rows under a key. */
    json_t *info_fields;  /* NULL keeps the whole row. */
    bool skips_blank_answers;
};

struct dataset dataset_open(struct fields *top);
void dataset_free(struct dataset *d);

/* Whether reading it may download. */
bool dataset_is_remote(const struct dataset *d, const struct env *env);

bool dataset_read(const struct dataset *d, const struct env *env, enum env_split split,
                  row_fn on_row, void *arg, struct error *err);

/* A new object: what an example keeps of `row`. Problems go to `row->err`. */
json_t *dataset_info(const struct dataset *d, struct row *row);

/* Adds to the problem with a file's first row, if that seems to hold the real rows. */
void dataset_suggest_rows_key(const struct dataset *d, struct row *row);
