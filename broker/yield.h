/* Notices when a run's training tasks have stopped yielding groups. */
#pragma once

#include "base/error.h"
#include "proto/ledger.h"

/* Starts as {0}. */
struct yield {
    /* Since the last delivery. */
    int64_t all_right, all_wrong, all_unparsable, too_long;
    /* Measured against draws, since failures may end sooner or later than successes. Both decay. */
    int64_t drawn, failed;
};

/* A new example was admitted, making `open` training tasks. */
void yield_note_draw(struct yield *y, int64_t open);

/* Returns false, and says why, when the run should stop. */
bool yield_note_outcome(struct yield *y, const struct ledger_entry *entry, int64_t max_barren,
                        struct error *why);
