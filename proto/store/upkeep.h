/* Keeps a run within its budgets: trims its evaluations and series, cuts its ledger, and sweeps its
 * records. It has a connection of its own, so that its reading holds up no poll. */
#pragma once

#include "proto/settings.h"

struct upkeep;

/* `s` is borrowed, and `url` is valid. */
struct upkeep *upkeep_new(const char *url, const struct settings *s);

/* Accepts NULL. */
void upkeep_free(struct upkeep *u);

/* What a broker has seen of the run. It needs the ledger's later entries. */
struct upkeep_view {
    int64_t ledger_length, version;
    bool is_ending; /* One more round is wanted, at once. */
};

/* Begins a round if one is due. Returns whether the run's last has been tried. */
bool upkeep_tick(struct upkeep *u, struct upkeep_view view, uint64_t now_ms);

/* The step after which the run has series, as of the last round, or 0. */
int64_t upkeep_series_start(const struct upkeep *u);
