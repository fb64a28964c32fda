/* What each environment implements. To add one, define a `struct env_type` in a folder of its
 * own, and list it in registry.c and meson.build. */
#pragma once

#include "envs/env.h"
#include "envs/rubric.h"

/* The value of `data` that picks the invented rows which are compiled in. */
#define ENV_SAMPLE "sample"

struct env {
    const struct env_type *type;
    json_t *args; /* A copy, so strings read from the arguments last as long as this. */
    char *data;   /* The `data` argument: a resolved path, ENV_SAMPLE, or NULL to download. */
    void *state;  /* `state_size` bytes, zeroed. */

    /* For `open` to fill in. `rubric.parser.strict` is set afterwards, from the arguments. */
    struct rubric rubric;
    json_t *tools;           /* Owned. */
    unsigned max_turns;      /* Starts as 1. */
    int64_t max_examples[2]; /* By split. Each starts as -1, which means all. */
};

/* Where `load` sends its examples. */
struct example_sink {
    env_example_fn on_example;
    void *arg;
    int64_t max_examples;
    int64_t count;
};

struct env_type {
    const char *name;
    const char *summary;
    size_t state_size;

    /* Reads the type's own arguments (`data` and `strict` are read for it) and builds the rubric.
     * Problems go to `args->err`. It touches no file, as it also runs on every worker. */
    void (*open)(struct env *env, struct fields *args);

    bool (*load)(struct env *env, enum env_split split, struct example_sink *sink,
                 struct error *err);

    /* The rest are optional. `close` frees what the state points to, even after a failure. */
    void (*close)(struct env *env);
    bool (*check_services)(struct env *env, struct error *err);

    /* The arguments are frozen for every type; these add a corpus. `thaw` follows `open`, and
     * must copy what it keeps. */
    void (*freeze)(const struct env *env, struct buf *out);
    bool (*thaw)(struct env *env, struct span corpus, struct error *err);

    /* As env_call_tool. */
    enum env_status (*call_tool)(struct env *env, const struct tool_call *call,
                                 struct env_exchange *exchange, struct buf *result,
                                 struct error *err);
};

/* Reads an argument such as `num_train_examples`, for `max_examples`. */
int64_t env_read_limit(struct fields *args, const char *key);

/* A new list of messages: the system message, unless it is empty. */
json_t *prompt_new(const char *system);
void prompt_add(json_t *prompt, const char *role, struct span content);

/* Takes `prompt` and `info`. Examples past the split's limit are dropped. */
bool example_emit_take(struct example_sink *sink, json_t *prompt, struct span answer, json_t *info,
                       struct error *err);
