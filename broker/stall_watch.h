/* Notices when a run, or one of its environments, has stopped yielding training groups. */
#pragma once

#include "proto/settings.h"
#include "proto/store/ledger.h"

/* Starts as {0}. */
struct yield {
    /* Filtered since the last delivery. */
    int64_t all_right, all_wrong, all_unparsable;
    struct source_yield {
        int64_t too_long; /* In a row. */
        /* Against draws, since failures may end sooner or later than successes. Both decay. */
        int64_t drawn, failed;
    } sources[SETTINGS_MAX_SOURCES];
};

/* A new example of `source` was admitted, making `open` training tasks. */
void yield_note_draw(struct yield *y, uint32_t source, int64_t open);

/* Returns false, and says why, when the run should stop. */
bool yield_note_outcome(struct yield *y, const struct settings *s, const struct ledger_entry *entry,
                        struct error *why);
