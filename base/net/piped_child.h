/* A child process that exchanges lines with us on its standard input and output. Whatever it starts
 * is killed with it. */
#pragma once

#include <uv.h>

#include "base/buf.h"
#include "base/net/child.h"

enum { PIPED_CHILD_MAX_LINE_MIB = 256 };

/* Starts as {0} but for the first three, and may be started again once it has been stopped. */
struct piped_child {
    /* HTTP_BODY_PADDING readable bytes follow `line`. It must not stop the child, and returns false
     * to ask for `on_end`. */
    bool (*on_line)(void *arg, struct span line);
    /* That was asked for, its output has ended, or a line is too long. It must stop the child. */
    void (*on_end)(void *arg, bool is_too_long);
    void *arg;

    pid_t pid; /* 0 once it has been stopped. */
    uv_pipe_t *input, *output;
    struct buf received;
    uint64_t written_bytes; /* To every process so far. */
    struct child_leaving leaving;
};

/* `argv` begins with the program's path. `folder` may be NULL. Stop it even if this fails. */
bool piped_child_start(struct piped_child *c, const char *const *argv, const char *folder,
                       struct error *err);

/* Adds the newline. A write that fails is not reported, as `on_end` will follow. */
void piped_child_write_take(struct piped_child *c, struct buf line);

/* How many of `written_bytes` are no longer waiting to be read. */
uint64_t piped_child_read_bytes(const struct piped_child *c);

/* Call it now and then: the children of one that has ended may hold its output open. */
void piped_child_check(const struct piped_child *c);

/* Stops it at once. Returns its status as child_wait does, or 0 if there was no process. */
int piped_child_kill(struct piped_child *c);

/* Stops it by closing its input, and leaves it `patience_ms` to exit, without waiting. */
void piped_child_dismiss(struct piped_child *c, uint64_t patience_ms);
