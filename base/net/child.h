/* Child processes that do not outlive us, even if we are killed. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct child_setting {
    int input, output;
    const char *folder; /* May be NULL. */
};

/* The child has a session of its own, so that a Ctrl-C reaches only us and we choose the order in
 * which things stop. `argv` ends with NULL. Without a `setting` it shares ours. Returns -1 on
 * failure. */
pid_t child_start(const char *program, const char *const *argv, const struct child_setting *setting,
                  struct error *err);

/* Whether it has ended. `*status` is then its exit status, or 128 plus the signal. */
bool child_ended(pid_t pid, int *status);

/* The same, but it is still to be waited for. */
bool child_has_ended(pid_t pid);

/* Waits for it to end, and kills it once `patience_ms` have passed. Returns as above. */
int child_wait(pid_t pid, uint64_t patience_ms);

/* Kills whatever a child that has been waited for left running. */
void child_end_group(pid_t pid);

/* A child that has been asked to exit. Starts as {0}. */
struct child_leaving {
    pid_t pid; /* 0 once it and its group are gone. */
    uint64_t deadline_ms;
    struct timer *reaper;
};

/* As child_wait and child_end_group, from the event loop. Sees off any earlier one first. */
void child_dismiss(struct child_leaving *l, pid_t pid, uint64_t patience_ms);

/* Waits for that now. */
void child_see_off(struct child_leaving *l);
