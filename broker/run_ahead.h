/* How far `oversampling_factor = "auto"` may run ahead.
 *
 * A group can expire only if more groups are admitted than the steps within its bound can hold. So
 * the oldest open group sets the limit, except for the few that there is a budget to put at risk.
 */
#pragma once

#include "proto/settings.h"
#include "proto/store/ledger.h"

struct run_ahead {
    double budget; /* Groups that may expire. */
};

struct run_ahead run_ahead_start(const struct settings *s);

/* For each training task that ends. */
void run_ahead_note(struct run_ahead *r, const struct settings *s, enum outcome outcome);

/* How many of the oldest open groups need not be waited for. */
int64_t run_ahead_risked(const struct run_ahead *r);
