/* What the ledger says of a run, for the status page: reward curves, and the latest groups and
 * failures. It is built from the ledger alone, so every broker arrives at the same one. */
#pragma once

#include "proto/settings.h"
#include "proto/store/ledger.h"

struct history;

struct history *history_new(const struct settings *settings);
void history_free(struct history *h);

/* Entries come in order. */
void history_take_entry(struct history *h, const struct ledger_entry *entry);

/* The entries up to the end of `step` have been cut from the ledger. */
void history_skip(struct history *h, int64_t step);

json_t *history_curves(const struct history *h);

/* These are newest first. A reason may quote a model or data, so it needs `with_text`. */
json_t *history_groups(const struct history *h, bool training);
json_t *history_failures(const struct history *h, bool with_text);
