/* Reads an earlier results.jsonl, a line at a time. */
#pragma once

#include <stdio.h>

#include "cli/eval/tally.h"

/* Adds each scored rollout to `tally`, and copies its line to `kept` unless that is NULL. Skips
 * failed rollouts and a torn last line. Any other line that does not fit the plan is an error. */
bool replay_results(const char *path, struct tally *tally, FILE *kept, struct error *err);
