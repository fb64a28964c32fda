/* The [[tools]] tables: where each tool comes from, and which one a call goes to. */
#pragma once

#include "envs/tool_source.h"

enum { TOOLBOX_MAX_SOURCES = 16 };

#define TOOLBOX_ERRORS_METRIC "tool_errors"

struct tool_source {
    struct fields place; /* For blaming a line later on. */
    const struct tool_source_type *type;
    void *state;
    size_t session_at; /* In an episode's `state`. */
    json_t *only;      /* The names to offer, or NULL for all. */
    json_t *tools;     /* Those offered; NULL until they have been listed. */
    bool counts_errors;
};

/* Starts as {0}. Borrows from the environment's definition. */
struct toolbox {
    struct tool_source sources[TOOLBOX_MAX_SOURCES];
    size_t count, session_bytes;
    const struct tool_source *corpus; /* The source that has one, or NULL. */
    bool downloads;                   /* Whether toolbox_load may. */
    bool keeps_state;                 /* Whether each rollout has a session somewhere. */
    bool counts_errors;               /* Whether any source does. */
};

/* Paths are relative to `folder`. */
void toolbox_open(struct toolbox *box, struct fields *top, const char *folder);
void toolbox_free(struct toolbox *box);

/* Reads any corpus. Blocks. */
bool toolbox_load(struct toolbox *box, struct error *err);

/* Asks each server for its tools, unless they are known, and puts all in `offered`. Blocks. */
bool toolbox_list(struct toolbox *box, json_t *offered, struct error *err);

/* Appends each source's tools to a list, with which `learned` begins when thawing. */
void toolbox_freeze(const struct toolbox *box, json_t *learned);
bool toolbox_thaw(struct toolbox *box, const json_t *learned, struct span corpus, json_t *offered,
                  struct error *err);

/* As env_call_tool, and an episode's `stop` and `close`. */
enum env_status toolbox_call(struct toolbox *box, struct episode *e, const struct tool_call *call,
                             struct buf *result, struct error *err);
void toolbox_release(struct toolbox *box, struct episode *e);
enum env_status toolbox_close(struct toolbox *box, struct episode *e);

/* As an env_type's `measure_tools`. */
bool toolbox_measure(const struct toolbox *box, struct episode *e, struct error *err);
