/* A line of the traces.jsonl that vf-eval writes from verifiers 0.4: an episode, with a trace for
 * each agent. Problems go to `row->err`. */
#pragma once

#include "envs/data/row.h"

/* That trace as a new row for rollout.h, which has only `error` if it failed or there is none. The
 * conversation is the one that ends at its last node. */
json_t *saved_trace_row(struct row *episode, size_t index);
