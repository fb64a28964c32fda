/* Which example comes next. A pure function of the settings and a few counters, so a restarted
 * broker and the audit both arrive at the same order. */
#pragma once

#include "proto/store/cursor.h"
#include "proto/store/ledger.h"

/* Where a run goes on: after the examples that the steps up to start_step would have used, and then
 * overridden by each stored counter that is not -1. */
void cursor_resume(struct cursor *cursor, const struct settings *s, const struct cursor *stored);

/* From here on the ratios count afresh, so that a new share is not made up for the past. */
void cursor_restart_mix(struct cursor *cursor);

/* The number of a new run's first round. */
int64_t schedule_first_round(const struct settings *s, enum source_kind kind);

/* The training source that is furthest behind its share. */
uint32_t schedule_next_source(const struct cursor *cursor, const struct settings *s);

/* The example of a source's draw number `draw`. Each epoch is a fresh seeded permutation. */
uint32_t schedule_example(const struct settings *s, size_t source, int64_t draw);

/* The next task of a kind. Training mixes its sources exactly by their ratios. */
struct task_info schedule_peek(const struct cursor *cursor, const struct settings *s,
                               enum source_kind kind);
void schedule_advance(struct cursor *cursor, const struct settings *s,
                      const struct task_info *task);

/* How many evaluation tasks of `kind` are due by `step` and not yet drawn. */
int64_t schedule_due(const struct cursor *cursor, const struct settings *s, enum source_kind kind,
                     int64_t step);
