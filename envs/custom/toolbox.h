/* The [[tools]] tables: where each tool comes from, and which one a call goes to. */
#pragma once

#include "envs/tool_source.h"

enum { TOOLBOX_MAX_SOURCES = 16 };

struct tool_source {
    struct fields place; /* For blaming a line later on. */
    const struct tool_source_type *type;
    void *state;
    json_t *only;  /* The names to offer, or NULL for all. */
    json_t *tools; /* Those offered; NULL until they have been listed. */
};

/* Starts as {0}. Borrows from the environment's definition. */
struct toolbox {
    struct tool_source sources[TOOLBOX_MAX_SOURCES];
    size_t count;
    const struct tool_source *corpus; /* The source that has one, or NULL. */
    bool downloads;                   /* Whether toolbox_load may. */
};

/* Paths are relative to `folder`. */
void toolbox_open(struct toolbox *box, struct fields *top, const char *folder);
void toolbox_free(struct toolbox *box);

/* Reads any corpus. Blocks. */
bool toolbox_load(struct toolbox *box, struct error *err);

/* Asks each server for its tools, unless they are known, and puts all in `offered`. Blocks. */
bool toolbox_list(struct toolbox *box, json_t *offered, struct error *err);

/* A line with each source's tools, and then any corpus. */
void toolbox_freeze(const struct toolbox *box, struct buf *out);
bool toolbox_thaw(struct toolbox *box, struct span frozen, json_t *offered, struct error *err);

/* As env_call_tool. */
enum env_status toolbox_call(struct toolbox *box, const struct tool_call *call,
                             struct env_exchange *exchange, struct buf *result, struct error *err);
