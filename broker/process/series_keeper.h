/* Keeps the run's series up to date, and says once what they show. */
#pragma once

#include "proto/store/owner.h"

/* Starts as {.owner = ...}. */
struct series_keeper {
    struct owner *owner;
    int64_t start_step; /* The series up to it have been trimmed. */
    json_t *findings;   /* As diagnosis_make gives them, or NULL. */

    /* Private. */
    bool is_busy, has_news, needs_diagnosis;
    int64_t full_step;
    uint64_t fold_ms, diagnosis_ms; /* When each is next due. */
    struct series_rows rows;
    json_t *told;
};

/* A task has ended. */
void series_keeper_note(struct series_keeper *k);

/* Forgets its findings and what was under way, for when the owner has lost its hold or has a new
 * one. */
void series_keeper_reset(struct series_keeper *k);

/* While the run is held. Returns whether it is up to date; `hurry` gets it there without pauses. */
bool series_keeper_tick(struct series_keeper *k, int64_t full_step, bool hurry, uint64_t now_ms);

void series_keeper_free(struct series_keeper *k);
