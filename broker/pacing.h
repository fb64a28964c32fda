/* The rules that keep a run in step with its trainer. commit.lua enforces the same ones. */
#pragma once

#include "broker/curriculum.h"

/* How far the run has come. */
struct run_position {
    struct cursor cursor;
    struct curriculum *curriculum; /* Borrowed. NULL in a run without pools. */
    uint64_t next_seq;
    int64_t delivered;
    int64_t version; /* -1 while the trainer's first announcement is awaited. */
};

/* Whether `oversampling_factor` is "auto", and the run is one that can run ahead. */
bool pacing_runs_ahead(const struct settings *s);

/* Whether the trainer has so many full steps before it that nothing may be admitted. */
bool pacing_awaits_trainer(const struct settings *s, const struct run_position *at);

/* How many training tasks may be open. A run that runs ahead does so within the bound of a task
 * that began at `oldest_version`. */
int64_t pacing_window(const struct settings *s, const struct run_position *at,
                      int64_t oldest_version);

/* What max_inflight_rollouts makes of that at most. */
int64_t pacing_cap(const struct settings *s);

/* How many evaluation tasks of `kind` are due and not yet drawn. */
int64_t pacing_due(const struct settings *s, const struct run_position *at, enum source_kind kind);

/* Whether the last step is delivered and, with a trainer, announced. */
bool pacing_is_done(const struct settings *s, const struct run_position *at);

/* Why a training task that began at `version` can no longer be delivered, or NULL if it can. */
const char *pacing_hopeless(const struct settings *s, const struct run_position *at,
                            int64_t version, enum ending *ending);
