/* A kind of [[reward]] table whose score comes from outside the worker. */
#pragma once

#include "envs/code_hooks.h"
#include "envs/data/row.h"
#include "envs/scoring/rubric.h"

struct reward_site {
    const char *name;   /* The reward's. */
    const char *folder; /* Of the environment's file; NULL on a worker. */
    void *previous;     /* The state of the last table of the same type, or NULL. */
};

/* `state` is `state_size` bytes, zeroed. */
struct reward_type {
    size_t state_size;
    bool compares_with_gold; /* It needs one, and gives it 1. */
    bool is_costly;          /* See env_is_costly. */

    /* Reads the table's own keys. The reward points to `state`. */
    struct reward (*open)(void *state, struct fields *table, const struct reward_site *site);
    void (*close)(void *state);

    /* Makes sure that it is set up and answers. Blocks. */
    bool (*check)(void *state, struct error *err);

    /* Readies it on a worker. `learned` is what `freeze` gave, or NULL. */
    bool (*thaw)(void *state, json_t *learned, struct error *err);

    /* The rest are optional. What `check` has learned that a run must keep, or NULL. Borrowed. */
    json_t *(*freeze)(const void *state);

    /* Refuses a row whose example, which has no `prompt` yet, it could not score. */
    void (*check_example)(const void *state, const json_t *example, struct row *row);

    const struct code_hooks *code;
};
