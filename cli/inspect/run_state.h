/* Everything about a run but its streams, as it was at one instant. */
#pragma once

#include "proto/store/store.h"

enum run_part {
    RUN_FIELDS,
    RUN_TOTALS,
    RUN_CURSOR,
    RUN_OPEN_TASKS,
    RUN_QUEUED_TASKS,
    RUN_HAS_BROKER,
    RUN_LEDGER_LENGTH,
    RUN_EVALS_LENGTH,
};

struct run_state {
    redisReply *parts;
    struct settings *settings;
};

/* On failure there is nothing to free. */
bool run_state_read(struct run_state *state, struct redis *redis, const char *run,
                    struct error *err);
void run_state_free(struct run_state *state);

const redisReply *run_state_part(const struct run_state *state, enum run_part part);

/* Fields of the run's hash; "" or 0 when absent. */
const char *run_state_text(const struct run_state *state, const char *field);
int64_t run_state_number(const struct run_state *state, const char *field);
