/* What each environment implements. To add one, define `const struct env_type FOLDER_TYPE` in a
 * folder of its own, and name the folder in meson.build. */
#pragma once

#include "envs/data/source.h"
#include "envs/episode.h"
#include "envs/example.h"
#include "envs/scoring/rubric.h"

struct env {
    const struct env_type *type;
    json_t *args; /* A copy, so strings read from the arguments last as long as this. */
    struct document definition; /* For one from a file. Its `path` is NULL once thawed. */
    struct data_source data;
    const char *const *allowed; /* During `thaw`: what the worker may import, as for code_find. */
    void *state;                /* `state_size` bytes, zeroed. */

    /* For `open` to fill in. `rubric.parser.strict` is set afterwards, from the arguments. */
    struct rubric rubric;
    const char *name;         /* Starts as the type's. */
    const char *url_arg;      /* See env_url_arg. */
    const char *code_version; /* A fingerprint, once it is known; or NULL. */
    bool scores_groups;       /* See env_scores_groups. */
    bool is_costly;           /* See env_is_costly. */
    bool keeps_state;         /* See env_keeps_state. */
    bool has_ready_scorers;   /* Set by env_check_scorers. */
    bool downloads;           /* Starts as whether `data` is absent. */
    json_t *tools;            /* Owned. */
    unsigned max_turns;       /* Starts as 1. */
    int64_t max_examples[2];  /* By split. Each starts as -1, which means all. */
};

/* Where `load` sends its examples. */
struct example_sink {
    env_example_fn on_example;
    void *arg;
    int64_t max_examples;
    int64_t count;
    bool invented;    /* The examples come from the sample, and `info` says so. */
    bool is_partial;  /* Data that the first `max_examples` do not need may go unread. */
    bool has_stopped; /* It had enough, and ended the loading as a failure would. */
};

struct env_type {
    const char *name;
    const char *summary;
    const char *extension; /* Of the files that define its environments; NULL for a built-in one. */
    size_t state_size;
    bool takes_any_args; /* None is read or refused for it. */

    /* Reads the type's own arguments (`data` and `strict` are read for it) and builds the rubric.
     * Problems go to `args->err`. It touches no file, as it also runs on every worker. */
    void (*open)(struct env *env, struct fields *args);

    bool (*load)(struct env *env, enum env_split split, struct example_sink *sink,
                 struct error *err);

    /* The rest are optional. `close` frees what the state points to, even after a failure. */
    void (*close)(struct env *env);
    bool (*check_scorers)(struct env *env, struct error *err);
    bool (*list_tools)(struct env *env, struct error *err); /* For tools that a server defines. */

    /* The arguments are frozen for every type; these add a corpus. `thaw` follows `open`, and
     * must copy what it keeps. A type with `list_tools` writes them first, on one line. */
    void (*freeze)(const struct env *env, struct buf *out);
    bool (*thaw)(struct env *env, struct span corpus, struct error *err);

    /* For one that chooses a value for its `url_arg` when the user gives none: as env_recall. */
    void (*recall)(struct env *env, const json_t *stored_args);

    /* For one with Python code: as env_warm and env_list_code. */
    bool (*warm)(struct env *env, env_ready_fn on_ready, void *arg);
    void (*list_code)(const struct env *env, json_t *allowances);

    /* For a type with an `extension`: reads what `id` names from `folder`. */
    bool (*read_definition)(struct document *out, const char *id, const char *folder,
                            struct error *err);

    /* For the same: a new copy of the definition with only what a worker
     * needs, and the removal from such a copy of the keys that say how a service is reached. */
    json_t *(*portable_definition)(const struct env *env);
    void (*forget_reach)(json_t *definition);

    /* Without one, an episode is a chat with the tools below, scored by the rubric. */
    const struct episode_type *episode;

    /* As env_call_tool. */
    enum env_status (*call_tool)(struct episode *e, const struct tool_call *call,
                                 struct buf *result, struct error *err);

    /* For tools that keep something in an episode's `state`: as an episode's `stop` and `close`. */
    void (*release_tools)(struct episode *e);
    enum env_status (*close_tools)(struct episode *e);
    /* Adds metrics from that state to the episode's finished score. */
    bool (*measure_tools)(struct episode *e, struct error *err);
};

/* As env_open, once the type is known. Takes `definition`, which is {0} for a built-in type. */
struct env *env_open_type_take(const struct env_type *type, struct document definition,
                               struct fields *args, const char *folder);

/* Reads an argument that is a limit, where -1, the default, means none. */
int64_t env_read_limit(struct fields *args, const char *key);

/* Reads `num_train_examples` and `num_eval_examples` into `max_examples`. */
void env_read_split_limits(struct env *env, struct fields *args);

/* As data_read, for a data set whose files have no settled names: in a folder with none of the
 * table's paths, it reads the only file that matches the shell `pattern`, unless that file is
 * named after the other split. */
bool env_read_split(const struct env *env, enum env_split split, const struct data_table *table,
                    const char *pattern, row_fn on_row, void *arg, struct error *err);

/* A new list of messages: the system message, unless it is empty. */
json_t *prompt_new(const char *system);
void prompt_add(json_t *prompt, const char *role, struct span content);

/* The same, with one user message. */
json_t *prompt_of(const char *system, struct span question);

/* Appends {"error": "..."}, which is what a model is told of its mistake in a tool call. */
void tool_write_error(struct buf *result, const char *problem);

/* Takes `prompt` and `info`. Examples past the limit are dropped. When it returns false, with
 * `err` set, `load` must return false too. */
bool example_emit_take(struct example_sink *sink, json_t *prompt, struct span answer, json_t *info,
                       struct error *err);

/* The same for a whole example, which is borrowed. */
bool example_emit(struct example_sink *sink, json_t *example, struct error *err);
