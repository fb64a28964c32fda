#include "cli/audit/ledger_check.h"

#include <inttypes.h>

#include "broker/schedule.h"
#include "proto/store/streams.h"

static bool note_task(struct audit *a, uint64_t seq, const char *where)
{
    if (seq == 0 || seq >= a->next_seq) {
        audit_fault(a, "task %" PRIu64 " is %s, but was never admitted", seq, where);
        return false;
    }
    bool is_first = !a->seen[seq];
    a->seen[seq] = true;
    if (!is_first)
        audit_fault(a, "duplicate: task %" PRIu64 " is %s, but already has an outcome", seq, where);
    return is_first;
}

static bool is_example(struct audit *a, uint64_t seq, uint32_t source, uint32_t example)
{
    bool known =
        source < a->settings->source_count && example < a->settings->sources[source].example_count;
    if (!known)
        audit_fault(a, "task %" PRIu64 " names an example that the run does not have", seq);
    return known;
}

static void account_for(struct audit *a, uint32_t source, uint32_t example, int32_t times)
{
    if (a->owed[source])
        a->owed[source][example] -= times;
}

static void take_marker(struct audit *a, const struct ledger_entry *e)
{
    int64_t step = e->kept[SOURCE_TRAIN];
    a->rewinds += e->marker == MARKER_REWIND;
    if (e->marker == MARKER_AMEND)
        json_array_append_new(
            a->amendments, json_pack("[Io]", (json_int_t)step, json_of_span(span_of(e->reason))));
    for (; a->groups.count && a->groups.items[a->groups.count - 1].step > step; a->discarded++) {
        const struct delivery *d = &a->groups.items[--a->groups.count];
        account_for(a, d->source, d->example, -1);
    }
    size_t kept = 0;
    for (size_t i = 0; i < a->evals.count; i++)
        if (a->evals.items[i].step <= e->kept[a->settings->sources[a->evals.items[i].source].kind])
            a->evals.items[kept++] = a->evals.items[i];
    a->evals.count = kept;
}

static void check_place(struct audit *a, const struct ledger_entry *e)
{
    const struct settings *s = a->settings;
    int64_t step = settings_full_step(s, (int64_t)a->groups.count) + 1;
    int64_t index = (int64_t)a->groups.count % s->groups_per_step, age = e->step - 1 - e->version;
    if (e->step != step || e->index != index)
        audit_fault(a,
                    "gap: task %" PRIu64 " was delivered as %" PRId64 "-%" PRId64 ", where %" PRId64
                    "-%" PRId64 " was next",
                    e->seq, e->step, e->index, step, index);
    if (!s->paced)
        return;
    a->max_staleness = age > a->max_staleness ? age : a->max_staleness;
    if (age > s->max_off_policy_steps)
        audit_fault(a, "broken bound: group %" PRId64 "-%" PRId64 " is %" PRId64 " steps old",
                    e->step, e->index, age);
}

static void take_unreadable(void *audit, const char *id)
{
    audit_fault(audit, "ledger entry %s cannot be read", id);
}

static void take_entry(void *arg, const struct ledger_entry *e)
{
    struct audit *a = arg;
    if (e->marker) {
        take_marker(a, e);
    } else if (note_task(a, e->seq, "in the ledger") &&
               is_example(a, e->seq, e->source, e->example)) {
        a->outcomes[e->outcome]++;
        account_for(a, e->source, e->example, !e->again);
        if (a->was_scored[e->source] && ledger_entry_is_scored(e))
            a->was_scored[e->source][e->example] = true;
        if (e->outcome != OUTCOME_DELIVERED)
            return;
        struct deliveries *list = a->owed[e->source] ? &a->groups : &a->evals;
        if (list == &a->groups)
            check_place(a, e);
        list->items = mem_grow(list->items, list->count, &list->capacity, sizeof *list->items);
        list->items[list->count++] = (struct delivery){
            e->seq, e->source, e->example, e->version, e->step, hash_rewards(e->rewards), false};
    }
}

static void take_pending(struct audit *a, const struct stored_tasks *tasks, bool are_open)
{
    for (const struct stored_task *t = tasks->items; t < tasks->items + tasks->count; t++) {
        if (are_open)
            note_task(a, t->seq, "open");
        if (is_example(a, t->seq, t->info.source, t->info.example))
            account_for(a, t->info.source, t->info.example, 1);
    }
}

static void replay_schedule(struct audit *a)
{
    const struct settings *s = a->settings;
    struct cursor cursor;
    cursor_resume(&cursor, s, &a->state.cursor);
    for (size_t i = 0; i < s->source_count; i++) {
        if (s->sources[i].kind != SOURCE_TRAIN)
            continue;
        a->owed[i] = mem_new(s->sources[i].example_count, sizeof *a->owed[i]);
        if (cursor.skipped[i])
            a->was_scored[i] = mem_new(s->sources[i].example_count, sizeof *a->was_scored[i]);
        for (int64_t draw = cursor.first[i]; draw < cursor.drawn[i]; draw++)
            a->owed[i][schedule_example(s, i, draw)]++;
    }
}

/* Only an example that has been scored can have been skipped for being in a pool. */
static void check_examples(struct audit *a, size_t index)
{
    const struct source *source = &a->settings->sources[index];
    const bool *was_scored = a->was_scored[index];
    int64_t unused = 0, skipped = a->state.cursor.skipped[index];
    for (uint32_t example = 0; example < source->example_count; example++) {
        int32_t owed = a->owed[index][example];
        if (owed > 0 && was_scored && was_scored[example])
            unused += owed;
        else if (owed)
            audit_fault(a, "%s: example %u of %s was used %s than the schedule drew it",
                        owed > 0 ? "gap" : "duplicate", example, source->name,
                        owed > 0 ? "less often" : "more often");
    }
    a->skipped += unused;
    if (was_scored && unused != skipped)
        audit_fault(a,
                    "%s: %" PRId64 " draws of %s were not used, and its pools account for %" PRId64,
                    unused > skipped ? "gap" : "duplicate", unused, source->name, skipped);
}

static void check_accounts(struct audit *a)
{
    const struct settings *s = a->settings;
    for (uint64_t seq = 1; seq < a->next_seq; seq++)
        if (!a->seen[seq])
            audit_fault(a, "gap: task %" PRIu64 " was admitted, but is not open and has no outcome",
                        seq);
    for (size_t i = 0; i < s->source_count; i++)
        if (a->owed[i])
            check_examples(a, i);
    if ((int64_t)a->groups.count != a->state.header.delivered)
        audit_fault(a, "the run counts %" PRId64 " delivered groups, and the ledger %zu",
                    a->state.header.delivered, a->groups.count);
    if (a->state.header.lost_writes)
        audit_fault(a, "Redis lost %" PRId64 " writes that it had acknowledged",
                    a->state.header.lost_writes);
}

bool check_ledger(struct audit *a, struct error *err)
{
    replay_schedule(a);
    struct ledger_reader reader = {
        .on_entry = take_entry, .on_unreadable = take_unreadable, .arg = a};
    if (!store_read_ledger(a->redis, a->settings->name, &reader, a->state.ledger_length, err))
        return false;
    take_pending(a, &a->state.open, true);
    take_pending(a, &a->state.queued, false);
    check_accounts(a);
    return true;
}
