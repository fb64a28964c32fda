/* From what the engine made of a task to what is committed for it. */
#pragma once

#include "worker/measure.h"
#include "worker/outbox.h"

/* Holds the strings that `commit` points to. */
struct result {
    struct commit commit;
    struct buf rewards, reason, stops, figures;
    char reward_counter[32], rollout_counter[32];
};

/* What one source's earlier groups leave for the next. Starts as {0}. */
struct result_memory {
    struct last_said said;
    uint64_t next_sample_ms; /* Of a filtered group. */
};

/* Chooses the ending, filtering included, assigns advantages and encodes the record.
 * `result->commit` must already name its task. */
void result_fill(struct result *result, const struct settings *s, const struct group_result *group,
                 struct result_memory *memory);
void result_free(struct result *result);
