/* From what the engine made of a task to what is committed for it. */
#pragma once

#include "worker/engine/engine.h"
#include "worker/outbox.h"

/* Holds the strings that `commit` points to. */
struct result {
    struct commit commit;
    struct buf rewards, reason;
    char reward_counter[32], rollout_counter[32];
};

/* Assigns advantages and encodes the record. `result->commit` must already name its task. */
void result_fill(struct result *result, const struct settings *s, const struct group_result *group);
void result_free(struct result *result);
