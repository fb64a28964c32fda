/* Checks a run against the guarantee, by reconciling its schedule, its ledger and its streams. */
#pragma once

#include "base/redis.h"

/* Prints the counts and any faults. A run that is going on is checked as of one instant. Returns
 * false if it could not be read, or has faults. */
bool audit_run(struct redis *redis, const char *run, struct error *err);
