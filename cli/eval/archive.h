/* The folder that an evaluation is saved in, which one process holds at a time. */
#pragma once

#include <stdio.h>

#include "cli/eval/tally.h"

/* Starts as {0}. Close it even after a failure. */
struct archive {
    char *folder;
    double earlier_seconds; /* Taken before it was resumed. */

    /* Private. */
    FILE *lock, *results;
};

/* A new folder under `root`/evals. */
bool archive_create(struct archive *a, const char *root, const struct plan *plan,
                    struct error *err);

/* Adds the scored rollouts in `path`, a folder or a file in it, to `tally`. Failed ones and a torn
 * last line are removed from the file, so that they are run again. */
bool archive_resume(struct archive *a, const char *path, struct tally *tally, struct error *err);

/* The newest folder under `root` that matches `plan` and lacks rollouts, or NULL. The caller frees
 * it. */
char *archive_find_unfinished(const char *root, const struct plan *plan);

/* The line has reached the operating system on return, so a kill cannot lose it. */
bool archive_append(struct archive *a, const json_t *output, struct error *err);

void archive_close(struct archive *a);
