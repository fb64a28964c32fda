/* A finished rollout in the form of a line of vf-eval's results.jsonl. */
#pragma once

#include "worker/engine/engine.h"

/* `result` is a group of one. The times are in seconds, `start` since the epoch. */
json_t *output_of_result(const struct group_result *result, size_t index, size_t example_id,
                         double start, double duration);

/* The environment's tools as verifiers saves them, or null. */
json_t *output_tools(const json_t *tools);

/* A failed rollout has an `error`, and no reward. */
bool output_failed(const json_t *output);
