#include "cli/inspect/audit.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/rng.h"
#include "broker/schedule.h"
#include "cli/inspect/run_state.h"
#include "cli/inspect/streams.h"
#include "proto/record.h"

enum { LEDGER_PAGE = 2048, MAX_SHOWN_FAULTS = 20 };

struct delivery {
    uint64_t seq;
    uint32_t source, example;
    int64_t version, step;
    uint64_t rewards_hash;
    bool found; /* In its stream. */
};

struct deliveries {
    struct delivery *items;
    size_t count, capacity;
};

struct audit {
    struct run_state state;
    const struct settings *settings;
    uint64_t next_seq;
    bool *seen; /* By seq. */
    /* By training source and example: times that it was drawn, less times that it is accounted for.
     */
    int32_t *owed[SETTINGS_MAX_SOURCES];
    struct deliveries groups; /* Those that no rewind discarded, in order. */
    struct deliveries evals;
    int64_t newest_position; /* Of a stream entry past the end of `groups`, or -1. */
    int64_t outcomes[OUTCOMES], rewinds, discarded, in_stream, oldest, faults;
};

static void fault(struct audit *a, const char *format, ...) PRINTF_LIKE(2);
static void fault(struct audit *a, const char *format, ...)
{
    if (++a->faults > MAX_SHOWN_FAULTS)
        return;
    va_list args;
    va_start(args, format);
    fputs("FAULT: ", stdout);
    vprintf(format, args);
    putchar('\n');
    va_end(args);
}

/* Of the numbers, so that their spelling does not matter. */
static uint64_t hash_reward(uint64_t hash, double reward)
{
    uint64_t bits;
    memcpy(&bits, &reward, sizeof bits);
    return rng_mix(hash + bits + 1);
}

static uint64_t hash_rewards(const char *list)
{
    uint64_t hash = 0;
    for (double reward; ledger_next_reward(&list, &reward);)
        hash = hash_reward(hash, reward);
    return hash;
}

static bool note_task(struct audit *a, uint64_t seq, const char *where)
{
    if (seq == 0 || seq >= a->next_seq) {
        fault(a, "task %" PRIu64 " is %s, but was never admitted", seq, where);
        return false;
    }
    bool is_first = !a->seen[seq];
    a->seen[seq] = true;
    if (!is_first)
        fault(a, "duplicate: task %" PRIu64 " is %s, but already has an outcome", seq, where);
    return is_first;
}

static bool is_example(struct audit *a, uint64_t seq, uint32_t source, uint32_t example)
{
    bool known =
        source < a->settings->source_count && example < a->settings->sources[source].example_count;
    if (!known)
        fault(a, "task %" PRIu64 " names an example that the run does not have", seq);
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
        fault(a,
              "gap: task %" PRIu64 " was delivered as %" PRId64 "-%" PRId64 ", where %" PRId64
              "-%" PRId64 " was next",
              e->seq, e->step, e->index, step, index);
    if (!s->paced)
        return;
    a->oldest = age > a->oldest ? age : a->oldest;
    if (age > s->max_off_policy_steps)
        fault(a, "broken bound: group %" PRId64 "-%" PRId64 " is %" PRId64 " steps old", e->step,
              e->index, age);
}

static bool take_ledger_entry(void *arg, const redisReply *reply, struct error *err)
{
    (void)err;
    struct audit *a = arg;
    struct ledger_entry e;
    if (!ledger_entry_parse(&e, reply)) {
        fault(a, "ledger entry %s cannot be read", e.id);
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
            fault(a, "gap: task %" PRIu64 " was admitted, but is not open and has no outcome", seq);
    for (size_t i = 0; i < s->source_count; i++)
        for (uint32_t example = 0; a->owed[i] && example < s->sources[i].example_count; example++)
            if (a->owed[i][example])
                fault(a, "%s: example %u of %s was used %s than the schedule drew it",
                      a->owed[i][example] > 0 ? "gap" : "duplicate", example, s->sources[i].name,
                      a->owed[i][example] > 0 ? "less often" : "more often");
    if ((int64_t)a->groups.count != run_state_number(&a->state, "delivered"))
        fault(a, "the run counts %" PRId64 " delivered groups, and the ledger %zu",
              run_state_number(&a->state, "delivered"), a->groups.count);
    if (run_state_number(&a->state, "lost_writes"))
        fault(a, "Redis lost %" PRId64 " writes that it had acknowledged",
              run_state_number(&a->state, "lost_writes"));
}

static bool record_matches(const struct audit *a, const json_t *record, const struct delivery *d)
{
    const json_t *rollouts = json_object_get(record, "rollouts");
    uint64_t hash = 0;
    for (size_t i = 0; i < json_array_size(rollouts); i++)
        hash = hash_reward(
            hash, json_number_value(json_object_get(json_array_get(rollouts, i), "reward")));
    return hash == d->rewards_hash &&
           json_array_size(rollouts) == a->settings->sources[d->source].group_size &&
           json_integer_value(json_object_get(record, "seq")) == (json_int_t)d->seq &&
           json_integer_value(json_object_get(record, "example")) == d->example;
}

static void check_entry(struct audit *a, const char *id, const redisReply *fields,
                        struct delivery *d)
{
    struct error why;
    json_t *record = record_decode(resp_span(resp_field(fields, "group")), &why);
    if (!d || d->found)
        fault(a, "%sentry %s has no delivery of its own in the ledger", d ? "duplicate: " : "", id);
    else if (!record)
        fault(a, "entry %s: %s", id, why.text);
    else if (!record_matches(a, record, d) ||
             resp_int(resp_field(fields, "seq"), 0) != (int64_t)d->seq ||
             resp_int(resp_field(fields, "example"), -1) != d->example ||
             resp_int(resp_field(fields, "version"), -1) != d->version ||
             !span_is(resp_span(resp_field(fields, "env")), a->settings->sources[d->source].name) ||
             hash_rewards(resp_text(resp_field(fields, "rewards"))) != d->rewards_hash)
        fault(a, "entry %s is not the group that the ledger recorded for task %" PRIu64, id,
              d->seq);
    if (d)
        d->found = true;
    json_decref(record);
}

static bool take_group(void *arg, const redisReply *entry, struct error *err)
{
    (void)err;
    struct audit *a = arg;
    const struct settings *s = a->settings;
    const char *id = resp_text(resp_at(entry, 0));
    int64_t step, index;
    stream_parse_id(id, &step, &index);
    bool placed =
        step > s->start_step && step <= INT32_MAX && index >= 0 && index < s->groups_per_step;
    int64_t position = placed ? (step - s->start_step - 1) * s->groups_per_step + index : -1;
    if (position >= (int64_t)a->groups.count) {
        a->newest_position = position;
        return true;
    }
    a->in_stream++;
    check_entry(a, id, resp_at(entry, 1), placed ? &a->groups.items[position] : NULL);
    return true;
}

static int by_seq(const void *a, const void *b)
{
    uint64_t first = ((const struct delivery *)a)->seq, second = ((const struct delivery *)b)->seq;
    return (first > second) - (first < second);
}

static bool take_eval(void *arg, const redisReply *entry, struct error *err)
{
    (void)err;
    struct audit *a = arg;
    const redisReply *fields = resp_at(entry, 1);
    struct delivery key = {.seq = (uint64_t)resp_int(resp_field(fields, "seq"), 0)};
    if (resp_field(fields, "group"))
        check_entry(a, resp_text(resp_at(entry, 0)), fields,
                    bsearch(&key, a->evals.items, a->evals.count, sizeof key, by_seq));
    return true;
}

/* `now` was read after the streams, so it allows for what was trimmed or added meanwhile. */
static void check_streams(struct audit *a, const struct run_state *now)
{
    int64_t trimmed = run_state_number(now, "trimmed"), per_step = a->settings->groups_per_step;
    for (size_t i = 0; i < a->groups.count; i++)
        if (!a->groups.items[i].found && a->groups.items[i].step > trimmed)
            fault(a, "gap: group %" PRId64 "-%" PRId64 " is missing from the stream",
                  a->groups.items[i].step, (int64_t)i % per_step);
    for (size_t i = 0; i < a->evals.count; i++)
        if (!a->evals.items[i].found)
            fault(a, "gap: the evaluation group of task %" PRIu64 " is missing from its stream",
                  a->evals.items[i].seq);
    if (a->newest_position >= run_state_number(now, "delivered"))
        fault(a, "entry %" PRId64 "-%" PRId64 " has no delivery of its own in the ledger",
              settings_full_step(a->settings, a->newest_position) + 1,
              a->newest_position % per_step);
}

static void print_counts(const struct audit *a)
{
    printf("Run %s: %" PRIu64 " tasks admitted\n", a->settings->name, a->next_seq - 1);
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        printf("  %-10s %" PRId64 "\n", OUTCOME_NAMES[outcome], a->outcomes[outcome]);
    printf("  %-10s %zu\n", "open", resp_count(run_state_part(&a->state, RUN_OPEN_TASKS)) / 2);
    printf("Training groups: %" PRId64 " checked in the stream, %" PRId64 " trimmed", a->in_stream,
           run_state_number(&a->state, "trimmed") > a->settings->start_step
               ? (run_state_number(&a->state, "trimmed") - a->settings->start_step) *
                     a->settings->groups_per_step
               : 0);
    if (a->rewinds)
        printf(", %" PRId64 " discarded by %" PRId64 " rewind%s", a->discarded, a->rewinds,
               a->rewinds == 1 ? "" : "s");
    putchar('\n');
    if (a->settings->paced)
        printf("Staleness: at most %" PRId64 " steps, against a bound of %" PRId64 "\n", a->oldest,
               a->settings->max_off_policy_steps);
}

static bool read_stream(struct audit *a, struct redis *redis, const char *name, size_t page,
                        int64_t limit, stream_entry_fn on_entry, struct error *err)
{
    return stream_read(redis, store_key(a->settings->name, name).text, page, limit,
                       &(struct stream_position){0}, on_entry, a, err);
}

static bool examine(struct audit *a, struct redis *redis, struct error *err)
{
    replay_schedule(a);
    if (!read_stream(a, redis, "ledger", LEDGER_PAGE,
                     resp_int(run_state_part(&a->state, RUN_LEDGER_LENGTH), 0), take_ledger_entry,
                     err))
        return false;
    take_pending(a, RUN_OPEN_TASKS);
    take_pending(a, RUN_QUEUED_TASKS);
    check_accounts(a);

    qsort(a->evals.items, a->evals.count, sizeof *a->evals.items, by_seq);
    struct run_state now;
    if (!read_stream(a, redis, "groups", STREAM_GROUP_PAGE, INT64_MAX, take_group, err) ||
        !read_stream(a, redis, "evals", STREAM_GROUP_PAGE,
                     resp_int(run_state_part(&a->state, RUN_EVALS_LENGTH), 0), take_eval, err) ||
        !run_state_read(&now, redis, a->settings->name, err))
        return false;
    bool rewound =
        run_state_number(&now, "generation") != run_state_number(&a->state, "generation");
    if (!rewound)
        check_streams(a, &now);
    run_state_free(&now);
    return !rewound || error_fail(err, "the run was rewound during the audit; run it again");
}

bool audit_run(struct redis *redis, const char *run, struct error *err)
{
    struct audit a = {.newest_position = -1};
    if (!run_state_read(&a.state, redis, run, err))
        return false;
    a.settings = a.state.settings;
    a.next_seq = (uint64_t)run_state_number(&a.state, "next_seq");
    a.seen = mem_new(a.next_seq, sizeof *a.seen);
    a.evals.items = mem_grow(NULL, 0, &a.evals.capacity, sizeof *a.evals.items);
    bool ok = examine(&a, redis, err);
    if (ok)
        print_counts(&a);
    if (ok && a.faults)
        ok = error_fail(err, "the audit found %" PRId64 " fault%s", a.faults,
                        a.faults == 1 ? "" : "s");
    else if (ok)
        puts("The audit is clean: no gap, no duplicate and no broken bound.");

    for (size_t i = 0; i < a.settings->source_count; i++)
        free(a.owed[i]);
    free(a.seen);
    free(a.groups.items);
    free(a.evals.items);
    run_state_free(&a.state);
    return ok;
}
