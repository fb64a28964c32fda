/* How far `oversampling_factor = "auto"` may run ahead.
 *
 * A group can expire only if more groups are admitted than the steps within its bound can hold. So
 * the oldest open group sets the limit, except for the few that there is a budget to put at risk,
 * and any that seem never to end. */
#pragma once

#include "proto/settings.h"
#include "proto/store/ledger.h"

struct run_ahead {
    double budget;   /* Groups that may expire. */
    double usual_ms; /* From a task's admission to its delivery. */
    int64_t timed;
};

struct run_ahead run_ahead_start(const struct settings *s);

/* For each training task that ends. */
void run_ahead_note(struct run_ahead *r, const struct settings *s, enum outcome outcome,
                    uint64_t age_ms);

/* Asked of the open tasks from the oldest on, with `*risked` starting at 0. */
bool run_ahead_waits_for(const struct run_ahead *r, uint64_t age_ms, int64_t *risked);
