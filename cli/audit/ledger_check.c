#include "cli/audit/ledger_check.h"

#include <inttypes.h>

#include "broker/schedule.h"
#include "cli/inspect/streams.h"

enum { LEDGER_PAGE = 2048 };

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

static void take_rewind(struct audit *a, int64_t step)
{
    a->rewinds++;
    for (; a->groups.count && a->groups.items[a->groups.count - 1].step > step; a->discarded++) {
        const struct delivery *d = &a->groups.items[--a->groups.count];
        account_for(a, d->source, d->example, -1);
    }
    size_t kept = 0;
    for (size_t i = 0; i < a->evals.count; i++)
        if (a->evals.items[i].step <= step)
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

static bool take_ledger_entry(void *arg, const redisReply *reply, struct error *err)
{
    (void)err;
    struct audit *a = arg;
    struct ledger_entry e;
    if (!ledger_entry_parse(&e, reply)) {
        audit_fault(a, "ledger entry %s cannot be read", e.id);
    } else if (e.is_rewind) {
        take_rewind(a, e.step);
    } else if (note_task(a, e.seq, "in the ledger") && is_example(a, e.seq, e.source, e.example)) {
        a->outcomes[e.outcome]++;
        account_for(a, e.source, e.example, !e.again);
        if (e.outcome != OUTCOME_DELIVERED)
            return true;
        struct deliveries *list = a->owed[e.source] ? &a->groups : &a->evals;
        if (list == &a->groups)
            check_place(a, &e);
        list->items = mem_grow(list->items, list->count, &list->capacity, sizeof *list->items);
        list->items[list->count++] = (struct delivery){
            e.seq, e.source, e.example, e.version, e.step, hash_rewards(e.rewards), false};
    }
    return true;
}

static void take_pending(struct audit *a, enum run_part part)
{
    const redisReply *hash = run_state_part(&a->state, part);
    for (size_t i = 0; i + 1 < resp_count(hash); i += 2) {
        uint64_t seq = (uint64_t)resp_int(resp_at(hash, i), 0);
        struct task_info task = {.source = UINT32_MAX};
        task_info_parse(&task, resp_text(resp_at(hash, i + 1)));
        if (part == RUN_OPEN_TASKS)
            note_task(a, seq, "open");
        if (is_example(a, seq, task.source, task.example))
            account_for(a, task.source, task.example, 1);
    }
}

static void replay_schedule(struct audit *a)
{
    const struct settings *s = a->settings;
    struct cursor first, last;
    cursor_start(&first, s);
    cursor_read(&last, s, run_state_part(&a->state, RUN_CURSOR));
    for (size_t i = 0; i < s->source_count; i++) {
        if (s->sources[i].kind != SOURCE_TRAIN)
            continue;
        a->owed[i] = mem_new(s->sources[i].example_count, sizeof *a->owed[i]);
        for (int64_t draw = first.drawn[i]; draw < last.drawn[i]; draw++)
            a->owed[i][schedule_example(s, i, draw)]++;
    }
}

static void check_accounts(struct audit *a)
{
    const struct settings *s = a->settings;
    for (uint64_t seq = 1; seq < a->next_seq; seq++)
        if (!a->seen[seq])
            audit_fault(a, "gap: task %" PRIu64 " was admitted, but is not open and has no outcome",
                        seq);
    for (size_t i = 0; i < s->source_count; i++)
        for (uint32_t example = 0; a->owed[i] && example < s->sources[i].example_count; example++)
            if (a->owed[i][example])
                audit_fault(a, "%s: example %u of %s was used %s than the schedule drew it",
                            a->owed[i][example] > 0 ? "gap" : "duplicate", example,
                            s->sources[i].name,
                            a->owed[i][example] > 0 ? "less often" : "more often");
    if ((int64_t)a->groups.count != run_state_number(&a->state, "delivered"))
        audit_fault(a, "the run counts %" PRId64 " delivered groups, and the ledger %zu",
                    run_state_number(&a->state, "delivered"), a->groups.count);
    if (run_state_number(&a->state, "lost_writes"))
        audit_fault(a, "Redis lost %" PRId64 " writes that it had acknowledged",
                    run_state_number(&a->state, "lost_writes"));
}

bool check_ledger(struct audit *a, struct error *err)
{
    replay_schedule(a);
    if (!stream_read(a->redis, store_key(a->settings->name, "ledger").text, LEDGER_PAGE,
                     resp_int(run_state_part(&a->state, RUN_LEDGER_LENGTH), 0),
                     &(struct stream_bookmark){0}, take_ledger_entry, a, err))
        return false;
    take_pending(a, RUN_OPEN_TASKS);
    take_pending(a, RUN_QUEUED_TASKS);
    check_accounts(a);
    return true;
}
