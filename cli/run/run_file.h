/* Reads a run file: the union of the `prime rl run` schemas and our own tables, or an rl.toml.
 * proto/settings.def has the keys; here are the rules that join several, and the overrides. */
#pragma once

#include "cli/run/run_overrides.h"
#include "cli/run/run_plan.h"

/* Opens the environments, but loads no data. Free `file` whatever the result. */
bool run_file_read(struct run_file *file, const char *path, const struct run_overrides *overrides,
                   struct error *err);
void run_file_free(struct run_file *file);

/* Names the keys that have no effect here, and settings that a trainer could trip over. */
void run_file_log_notices(const struct run_file *file);
