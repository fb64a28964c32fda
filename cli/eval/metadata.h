/* vf-eval's metadata.json. */
#pragma once

#include "cli/eval/tally.h"

json_t *metadata_describe(const struct tally *t, double seconds);

bool metadata_write(const char *folder, const struct tally *t, double seconds, struct error *err);

/* Checks that the evaluation in `folder` may go on under `plan`, and gives its time so far. */
bool metadata_check(const char *folder, const struct plan *plan, double *seconds,
                    struct error *err);
