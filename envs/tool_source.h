/* A kind of [[tools]] table in a TOML environment. registry.c lists them. */
#pragma once

#include "base/fields.h"
#include "envs/code_hooks.h"
#include "envs/episode.h"

/* `state` is `state_size` bytes, zeroed. So is each rollout's `session`, by `session_size`. */
struct tool_source_type {
    const char *name;
    size_t state_size, session_size;

    /* Reads the table's own keys. Paths are relative to `folder`. Returns whether `load` may
     * download. */
    bool (*open)(void *state, struct fields *table, const char *folder);
    void (*close)(void *state);

    /* A new list of OpenAI tool definitions, or NULL. Blocks. */
    json_t *(*list)(void *state, struct error *err);

    /* As env_call_tool. */
    enum env_status (*call)(void *state, void *session, const struct tool_call *call,
                            struct env_exchange *exchange, struct buf *result, struct error *err);

    /* These may be NULL. `tools` are those offered, which last as long as the source. */
    void (*note_offer)(void *state, const json_t *tools);
    unsigned (*count_errors)(const void *session); /* Of the results that the model was given. */

    /* For a source whose sessions are few, and are given in turn: takes a place in its line unless
     * the rollout has one. Returns whether there is such a line. */
    bool (*join_line)(void *state, void *session);
    /* For a source with sessions. No further call will come; this may be said twice. */
    void (*release)(void *state, void *session);
    /* Returns whether it has made `exchange` a request that ends the session. */
    bool (*end_session)(void *state, void *session, struct env_exchange *exchange);
    bool (*keeps_state)(const void *state); /* For each rollout. May be NULL. */

    const struct code_hooks *code; /* May be NULL. */

    /* For a source with a corpus, of which an environment can have one. */
    bool (*load)(void *state, struct error *err);
    void (*freeze)(const void *state, struct buf *out);

    /* Readies it on a worker. */
    bool (*thaw)(void *state, struct span corpus, struct error *err);
};
