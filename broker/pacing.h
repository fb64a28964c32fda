/* The rules that keep a run in step with its trainer. commit.lua enforces the same ones. */
#pragma once

#include "broker/schedule.h"

/* How far the run has come. */
struct run_position {
    struct cursor cursor;
    uint64_t next_seq;
    int64_t delivered;
    int64_t version; /* -1 while the trainer's first announcement is awaited. */
};

/* How many training tasks may be open. */
int64_t pacing_window(const struct settings *s, const struct run_position *at);

/* How many evaluation tasks of `kind` are due and not yet drawn. */
int64_t pacing_due(const struct settings *s, const struct run_position *at, enum source_kind kind);

/* Whether the last step is delivered and, with a trainer, announced. */
bool pacing_is_done(const struct settings *s, const struct run_position *at);

/* Why a training task that began at `version` can no longer be delivered, or NULL if it can. */
const char *pacing_hopeless(const struct settings *s, const struct run_position *at,
                            int64_t version, enum ending *ending);
