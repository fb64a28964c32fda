/* Notices when a run, or one of its environments, has stopped delivering training groups. */
#pragma once

#include "proto/settings.h"
#include "proto/store/ledger.h"

/* Starts as {0}. */
struct stall_watch {
    /* Filtered since the last delivery. */
    int64_t all_right, all_wrong, all_unparsable, all_alike;
    struct source_watch {
        int64_t too_long; /* In a row. */
        /* Against draws, since failures may end sooner or later than successes. Both decay. */
        int64_t drawn, failed;
    } sources[SETTINGS_MAX_SOURCES];
};

/* A new example of `source` was admitted, making `open` training tasks. */
void stall_watch_note_draw(struct stall_watch *w, uint32_t source, int64_t open);

/* Returns false, and says why, when the run should stop. */
bool stall_watch_note_outcome(struct stall_watch *w, const struct settings *s,
                              const struct ledger_entry *entry, struct error *why);
