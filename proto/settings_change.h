/* What a run file changes in a stored run.
 *
 * A source keeps its index for good, as the ledger and the series go by it. One that the file no
 * longer has is retired, and so is one whose examples, group size or interval change: its new form
 * gets another index. */
#pragma once

#include "proto/settings.h"

struct settings_change {
    struct settings *settings;              /* As the run goes on. */
    size_t source_of[SETTINGS_MAX_SOURCES]; /* Its index of each of the file's sources. */
    json_t *amended;                        /* A text for each change that needs --amend. */
    json_t *ignored;                        /* Its keys are those that stay without effect. */
    bool is_altered[SETTINGS_MAX_SOURCES];  /* What it has scored so far no longer holds. */
    bool alters_rounds[SOURCE_KINDS];
};

/* Fails on a difference that `may_amend` does not allow, and names it. Without `may_amend`, what a
 * source's data determines is compared only if `wanted` has it. Free `change` whatever the result.
 */
bool settings_change_make(struct settings_change *change, const struct settings *stored,
                          const json_t *wanted, bool may_amend, struct error *err);
void settings_change_free(struct settings_change *change);
