#include "cli/audit/ledger_check.h"

#include <inttypes.h>

#include "broker/schedule.h"

static void take_pending(struct audit *a, const struct stored_tasks *tasks, bool are_open)
{
    for (const struct stored_task *t = tasks->items; t < tasks->items + tasks->count; t++)
        accounts_take_pending(&a->accounts, t->seq, &t->info, are_open);
}

/* Only an example that has been scored can have been skipped for being in a pool. */
static void check_examples(struct audit *a, const struct cursor *cursor, size_t index)
{
    const struct source *source = &a->settings->sources[index];
    int32_t *draws = mem_new(source->example_count, sizeof *draws);
    for (int64_t draw = cursor->first[index]; draw < cursor->drawn[index]; draw++)
        draws[schedule_example(a->settings, index, draw)]++;
    int64_t unused = 0, skipped = cursor->skipped[index];
    for (uint32_t example = 0; example < source->example_count; example++) {
        int32_t owed = draws[example] - accounts_uses(&a->accounts, index, example);
        if (owed > 0 && skipped && accounts_was_scored(&a->accounts, index, example))
            unused += owed;
        else if (owed)
            audit_fault(a, "%s: example %u of %s was used %s than the schedule drew it",
                        owed > 0 ? "gap" : "duplicate", example, source->name,
                        owed > 0 ? "less often" : "more often");
    }
    free(draws);
    a->skipped += unused;
    if (unused != skipped)
        audit_fault(a,
                    "%s: %" PRId64 " draws of %s were not used, and its pools account for %" PRId64,
                    unused > skipped ? "gap" : "duplicate", unused, source->name, skipped);
}

void check_ledger(struct audit *a)
{
    const struct settings *s = a->settings;
    take_pending(a, &a->state.open, true);
    take_pending(a, &a->state.queued, false);
    accounts_check_gaps(&a->accounts);
    struct cursor cursor;
    cursor_resume(&cursor, s, &a->state.cursor);
    for (size_t i = 0; i < s->source_count; i++)
        if (s->sources[i].kind == SOURCE_TRAIN)
            check_examples(a, &cursor, i);
    int64_t delivered = a->accounts.cut_groups + (int64_t)a->accounts.groups.count;
    if (delivered != a->state.header.delivered)
        audit_fault(a, "the run counts %" PRId64 " delivered groups, and the ledger %" PRId64,
                    a->state.header.delivered, delivered);
    if (a->state.header.lost_writes)
        audit_fault(a, "Redis lost %" PRId64 " writes that it had acknowledged",
                    a->state.header.lost_writes);
}
