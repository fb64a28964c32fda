/* For a table of a TOML environment that runs the user's code: a reward or a source of tools.
 * `state` is the table's. */
#pragma once

#include "base/json.h"
#include "envs/remote/exchange.h"

struct code_hooks {
    /* Rewrites a copy of the table for the run to store, so that it names the code by no path. */
    void (*make_portable)(const void *state, json_t *table);

    /* The value of --allow that lets a worker on this machine run it, or NULL if none is needed. */
    const char *(*allowance)(const void *state);

    /* On a worker: looks for the code among `allowed`, as code_find does. */
    bool (*find)(void *state, const char *const *allowed, struct error *err);

    /* As env_warm. */
    bool (*warm)(void *state, env_ready_fn on_ready, void *arg);
};
