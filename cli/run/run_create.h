/* Makes a run file into a run in Redis. */
#pragma once

#include "base/net/redis.h"
#include "cli/run/run_file.h"

/* Creates the run, or makes sure that the one in Redis is the same, or amends it. The caller frees
 * the result. */
struct settings *run_create_or_resume(struct run_file *file, bool may_amend, struct redis *redis,
                                      struct error *err);
