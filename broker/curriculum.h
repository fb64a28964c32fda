/* Sets aside the examples that are too easy or too hard, by their latest group's mean reward.
 * It does no I/O. Commits store each score, and the ledger brings it here. */
#pragma once

#include "broker/schedule.h"
#include "proto/store/scores.h"

/* Read-only outside curriculum.c. */
struct curriculum {
    const struct settings *settings;
    struct example_scores scores;
    int64_t counts[SETTINGS_MAX_SOURCES][POOLS];
    int64_t returned[SETTINGS_MAX_SOURCES];
    /* Since the last delivery: groups that were filtered or failed, and stayed in use. */
    int64_t fruitless[SETTINGS_MAX_SOURCES];
};

/* Takes `scores`. */
void curriculum_load(struct curriculum *c, const struct settings *s, struct example_scores *scores);
void curriculum_free(struct curriculum *c);

/* Returns easy_fraction and hard_fraction of the pools, chosen by `seed`. */
void curriculum_return_fractions(struct curriculum *c, uint64_t seed);

void curriculum_take_entry(struct curriculum *c, const struct ledger_entry *entry);

/* Moves the cursor on to a training example that is in no pool. If its source has too few of those,
 * all its examples return first. */
void curriculum_skip(struct curriculum *c, struct cursor *cursor);

/* How many of a source's examples have returned since the last call. The store must be told. */
int64_t curriculum_take_returned(struct curriculum *c, size_t source);
