/* Which example comes next. A pure function of the settings and a few counters, so a restarted
 * broker and the audit both arrive at the same order. */
#pragma once

#include "proto/settings.h"
#include "proto/store/ledger.h"

struct cursor {
    int64_t drawn[SETTINGS_MAX_SOURCES]; /* By training source. */
    /* By kind. Round r belongs to step r * interval, and takes up `size` positions. */
    int64_t position[SOURCE_KINDS];
};

/* Where a new run begins: after the examples that the steps up to start_step would have used. */
void cursor_start(struct cursor *cursor, const struct settings *s);

/* As above, then overridden by the fields of the run's `cursor` hash. */
void cursor_read(struct cursor *cursor, const struct settings *s, const redisReply *fields);

/* Adds a count of fields, and then the fields and their values. */
void cursor_add(struct resp_command *command, const struct cursor *cursor,
                const struct settings *s);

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
