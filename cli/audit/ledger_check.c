#include "cli/audit/ledger_check.h"

#include <inttypes.h>

#include "broker/schedule.h"
#include "cli/inspect/streams.h"

enum { LEDGER_PAGE = 2048 };

static bool note_task(struct books *b, uint64_t seq, const char *where)
{
    if (seq == 0 || seq >= b->next_seq) {
        books_fault(b, "task %" PRIu64 " is %s, but was never admitted", seq, where);
        return false;
    }
    bool is_first = !b->seen[seq];
    b->seen[seq] = true;
    if (!is_first)
        books_fault(b, "duplicate: task %" PRIu64 " is %s, but already has an outcome", seq, where);
    return is_first;
}

static bool is_example(struct books *b, uint64_t seq, uint32_t source, uint32_t example)
{
    bool known =
        source < b->settings->source_count && example < b->settings->sources[source].example_count;
    if (!known)
        books_fault(b, "task %" PRIu64 " names an example that the run does not have", seq);
    return known;
}

static void account_for(struct books *b, uint32_t source, uint32_t example, int32_t times)
{
    if (b->owed[source])
        b->owed[source][example] -= times;
}

static void take_rewind(struct books *b, int64_t step)
{
    b->rewinds++;
    for (; b->groups.count && b->groups.items[b->groups.count - 1].step > step; b->discarded++) {
        const struct delivery *d = &b->groups.items[--b->groups.count];
        account_for(b, d->source, d->example, -1);
    }
    size_t kept = 0;
    for (size_t i = 0; i < b->evals.count; i++)
        if (b->evals.items[i].step <= step)
            b->evals.items[kept++] = b->evals.items[i];
    b->evals.count = kept;
}

static void check_place(struct books *b, const struct ledger_entry *e)
{
    const struct settings *s = b->settings;
    int64_t step = settings_full_step(s, (int64_t)b->groups.count) + 1;
    int64_t index = (int64_t)b->groups.count % s->groups_per_step, age = e->step - 1 - e->version;
    if (e->step != step || e->index != index)
        books_fault(b,
                    "gap: task %" PRIu64 " was delivered as %" PRId64 "-%" PRId64 ", where %" PRId64
                    "-%" PRId64 " was next",
                    e->seq, e->step, e->index, step, index);
    if (!s->paced)
        return;
    b->max_staleness = age > b->max_staleness ? age : b->max_staleness;
    if (age > s->max_off_policy_steps)
        books_fault(b, "broken bound: group %" PRId64 "-%" PRId64 " is %" PRId64 " steps old",
                    e->step, e->index, age);
}

static bool take_ledger_entry(void *arg, const redisReply *reply, struct error *err)
{
    (void)err;
    struct books *b = arg;
    struct ledger_entry e;
    if (!ledger_entry_parse(&e, reply)) {
        books_fault(b, "ledger entry %s cannot be read", e.id);
    } else if (e.is_rewind) {
        take_rewind(b, e.step);
    } else if (note_task(b, e.seq, "in the ledger") && is_example(b, e.seq, e.source, e.example)) {
        b->outcomes[e.outcome]++;
        account_for(b, e.source, e.example, !e.again);
        if (e.outcome != OUTCOME_DELIVERED)
            return true;
        struct deliveries *list = b->owed[e.source] ? &b->groups : &b->evals;
        if (list == &b->groups)
            check_place(b, &e);
        list->items = mem_grow(list->items, list->count, &list->capacity, sizeof *list->items);
        list->items[list->count++] = (struct delivery){
            e.seq, e.source, e.example, e.version, e.step, hash_rewards(e.rewards), false};
    }
    return true;
}

static void take_pending(struct books *b, enum run_part part)
{
    const redisReply *hash = run_state_part(&b->state, part);
    for (size_t i = 0; i + 1 < resp_count(hash); i += 2) {
        uint64_t seq = (uint64_t)resp_int(resp_at(hash, i), 0);
        struct task_info task = {.source = UINT32_MAX};
        task_info_parse(&task, resp_text(resp_at(hash, i + 1)));
        if (part == RUN_OPEN_TASKS)
            note_task(b, seq, "open");
        if (is_example(b, seq, task.source, task.example))
            account_for(b, task.source, task.example, 1);
    }
}

static void replay_schedule(struct books *b)
{
    const struct settings *s = b->settings;
    struct cursor first, last;
    cursor_start(&first, s);
    cursor_read(&last, s, run_state_part(&b->state, RUN_CURSOR));
    for (size_t i = 0; i < s->source_count; i++) {
        if (s->sources[i].kind != SOURCE_TRAIN)
            continue;
        b->owed[i] = mem_new(s->sources[i].example_count, sizeof *b->owed[i]);
        for (int64_t draw = first.drawn[i]; draw < last.drawn[i]; draw++)
            b->owed[i][schedule_example(s, i, draw)]++;
    }
}

static void check_accounts(struct books *b)
{
    const struct settings *s = b->settings;
    for (uint64_t seq = 1; seq < b->next_seq; seq++)
        if (!b->seen[seq])
            books_fault(b, "gap: task %" PRIu64 " was admitted, but is not open and has no outcome",
                        seq);
    for (size_t i = 0; i < s->source_count; i++)
        for (uint32_t example = 0; b->owed[i] && example < s->sources[i].example_count; example++)
            if (b->owed[i][example])
                books_fault(b, "%s: example %u of %s was used %s than the schedule drew it",
                            b->owed[i][example] > 0 ? "gap" : "duplicate", example,
                            s->sources[i].name,
                            b->owed[i][example] > 0 ? "less often" : "more often");
    if ((int64_t)b->groups.count != run_state_number(&b->state, "delivered"))
        books_fault(b, "the run counts %" PRId64 " delivered groups, and the ledger %zu",
                    run_state_number(&b->state, "delivered"), b->groups.count);
    if (run_state_number(&b->state, "lost_writes"))
        books_fault(b, "Redis lost %" PRId64 " writes that it had acknowledged",
                    run_state_number(&b->state, "lost_writes"));
}

bool check_ledger(struct books *b, struct error *err)
{
    replay_schedule(b);
    if (!stream_read(b->redis, store_key(b->settings->name, "ledger").text, LEDGER_PAGE,
                     resp_int(run_state_part(&b->state, RUN_LEDGER_LENGTH), 0),
                     &(struct stream_bookmark){0}, take_ledger_entry, b, err))
        return false;
    take_pending(b, RUN_OPEN_TASKS);
    take_pending(b, RUN_QUEUED_TASKS);
    check_accounts(b);
    return true;
}
