#include "proto/store/accounts.h"

#include <inttypes.h>
#include <math.h>

#include "base/rng.h"
#include "base/text.h"
#include "proto/store/calls.h"

/* An element of `uses` is ONE_USE for each, plus WAS_SCORED. */
enum { WAS_SCORED = 1, ONE_USE = 2 };

void accounts_fault(struct accounts *a, const char *format, ...)
{
    if (++a->fault_count > ACCOUNTS_MAX_SHOWN_FAULTS)
        return;
    char text[1024], printable[sizeof text];
    FORMAT_INTO(text, format);
    text_copy_printable(printable, sizeof printable, span_of(text));
    json_array_append_new(a->faults, json_string(printable));
}

uint64_t hash_reward(uint64_t hash, double reward)
{
    uint64_t bits;
    memcpy(&bits, &reward, sizeof bits);
    return rng_mix(hash + bits + 1);
}

uint64_t hash_rewards(const char *list)
{
    uint64_t hash = 0;
    for (double reward; ledger_next_reward(&list, &reward);)
        hash = hash_reward(hash, reward);
    return hash;
}

static void add_gap(struct accounts *a, uint64_t seq)
{
    a->gaps = mem_grow(a->gaps, a->gap_count, &a->gap_capacity, sizeof *a->gaps);
    a->gaps[a->gap_count++] = (struct gap){.seq = seq};
}

static int by_seq(const void *a, const void *b)
{
    uint64_t first = ((const struct gap *)a)->seq, second = ((const struct gap *)b)->seq;
    return (first > second) - (first < second);
}

static bool note_task(struct accounts *a, uint64_t seq, const char *where)
{
    if (seq == 0 || seq >= a->next_seq) {
        accounts_fault(a, "task %" PRIu64 " is %s, but was never admitted", seq, where);
        return false;
    }
    if (seq > a->highest_seq) {
        while (++a->highest_seq < seq)
            add_gap(a, a->highest_seq);
        return true;
    }
    struct gap wanted = {.seq = seq};
    struct gap *gap =
        a->gap_count ? bsearch(&wanted, a->gaps, a->gap_count, sizeof wanted, by_seq) : NULL;
    if (gap && !gap->is_filled)
        return gap->is_filled = true;
    accounts_fault(a, "duplicate: task %" PRIu64 " is %s, but already has an outcome", seq, where);
    return false;
}

void accounts_check_gaps(struct accounts *a)
{
    while (a->highest_seq + 1 < a->next_seq)
        add_gap(a, ++a->highest_seq);
    for (size_t i = 0; i < a->gap_count; i++)
        if (!a->gaps[i].is_filled)
            accounts_fault(a,
                           "gap: task %" PRIu64 " was admitted, but is not open and has no outcome",
                           a->gaps[i].seq);
}

static bool is_example(struct accounts *a, uint64_t seq, uint32_t source, uint32_t example)
{
    bool known =
        source < a->settings->source_count && example < a->settings->sources[source].example_count;
    if (!known)
        accounts_fault(a, "task %" PRIu64 " names an example that the run does not have", seq);
    return known;
}

static void count_uses(struct accounts *a, uint32_t source, uint32_t example, int32_t times)
{
    /* Unsigned, as a damaged count must not overflow. */
    if (a->uses[source])
        a->uses[source][example] =
            (int32_t)((uint32_t)a->uses[source][example] + (uint32_t)times * ONE_USE);
}

int32_t accounts_uses(const struct accounts *a, size_t source, uint32_t example)
{
    return (a->uses[source][example] & ~WAS_SCORED) / ONE_USE;
}

bool accounts_was_scored(const struct accounts *a, size_t source, uint32_t example)
{
    return a->uses[source][example] & WAS_SCORED;
}

static void take_marker(struct accounts *a, const struct ledger_entry *e)
{
    int64_t step = e->kept[SOURCE_TRAIN];
    a->rewinds += e->marker == MARKER_REWIND;
    if (e->marker == MARKER_AMEND)
        json_array_append_new(a->amendments,
                              json_pack("[Io?]", (json_int_t)step, json_string(e->reason)));
    for (; a->groups.count && a->groups.items[a->groups.count - 1].step > step; a->discarded++) {
        const struct delivery *d = &a->groups.items[--a->groups.count];
        count_uses(a, d->source, d->example, -1);
    }
    size_t kept = 0;
    for (size_t i = 0; i < a->evals.count; i++)
        if (a->evals.items[i].step <= e->kept[a->settings->sources[a->evals.items[i].source].kind])
            a->evals.items[kept++] = a->evals.items[i];
    a->evals.count = kept;
}

static void check_place(struct accounts *a, const struct ledger_entry *e)
{
    const struct settings *s = a->settings;
    int64_t position = a->cut_groups + (int64_t)a->groups.count;
    int64_t step = settings_full_step(s, position) + 1, index = position % s->groups_per_step;
    int64_t age =
        (int64_t)fmin(fmax((double)e->step - 1 - (double)e->version, 0), ACCOUNTS_MAX_COUNT);
    if (e->step != step || e->index != index)
        accounts_fault(a,
                       "gap: task %" PRIu64 " was delivered as %" PRId64 "-%" PRId64
                       ", where %" PRId64 "-%" PRId64 " was next",
                       e->seq, e->step, e->index, step, index);
    if (!s->paced)
        return;
    a->max_staleness = age > a->max_staleness ? age : a->max_staleness;
    if (age > s->max_off_policy_steps)
        accounts_fault(a, "broken bound: group %" PRId64 "-%" PRId64 " is %" PRId64 " steps old",
                       e->step, e->index, age);
}

static void take_unreadable(void *accounts, const char *id)
{
    accounts_fault(accounts, "ledger entry %s cannot be read", id);
}

static void take_entry(void *arg, const struct ledger_entry *e)
{
    struct accounts *a = arg;
    if (e->marker) {
        take_marker(a, e);
    } else if (note_task(a, e->seq, "in the ledger") &&
               is_example(a, e->seq, e->source, e->example)) {
        a->outcomes[e->outcome]++;
        count_uses(a, e->source, e->example, !e->again);
        if (a->uses[e->source] && ledger_entry_is_scored(e))
            a->uses[e->source][e->example] |= WAS_SCORED;
        if (e->outcome != OUTCOME_DELIVERED)
            return;
        struct deliveries *list = a->uses[e->source] ? &a->groups : &a->evals;
        if (list == &a->groups)
            check_place(a, e);
        list->items = mem_grow(list->items, list->count, &list->capacity, sizeof *list->items);
        list->items[list->count++] = (struct delivery){
            e->seq, e->source, e->example, e->version, e->step, hash_rewards(e->rewards), false};
    }
}

void accounts_take_pending(struct accounts *a, uint64_t seq, const struct task_info *task,
                           bool is_open)
{
    if (is_open)
        note_task(a, seq, "open");
    if (is_example(a, seq, task->source, task->example))
        count_uses(a, task->source, task->example, 1);
}

/* The numbers that are stored as they are, but for the outcomes. */
#define NUMBERS(X) X(rewinds) X(discarded) X(max_staleness) X(fault_count) X(cut_groups)

static bool sums_are_sound(json_t *sums)
{
    const char *name;
    size_t index;
    json_t *value, *faults = json_object_get(sums, "faults");
    bool ok = json_integer_at(sums, "fault_count") >= (int64_t)json_array_size(faults);
    json_object_foreach (sums, name, value)
        ok &= json_integer_value(value) >= 0 && json_integer_value(value) <= ACCOUNTS_MAX_COUNT;
    json_array_foreach (faults, index, value)
        ok &= json_is_string(value);
    int64_t previous = 0;
    json_array_foreach (json_object_get(sums, "gaps"), index, value) {
        ok &= json_integer_value(value) > previous;
        previous = json_integer_value(value);
    }
    return ok && previous <= json_integer_at(sums, "highest_seq");
}

static void read_sums(struct accounts *a, json_t *sums)
{
#define READ(field) a->field = json_integer_at(sums, #field);
    NUMBERS(READ)
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        a->outcomes[outcome] = json_integer_at(sums, OUTCOME_NAMES[outcome]);
    a->highest_seq = a->cut_seq = (uint64_t)json_integer_at(sums, "highest_seq");
    const json_t *gaps = json_object_get(sums, "gaps");
    for (size_t i = 0; i < json_array_size(gaps); i++)
        add_gap(a, (uint64_t)json_integer_value(json_array_get(gaps, i)));
    json_array_extend(a->faults, json_object_get(sums, "faults"));
    json_array_extend(a->amendments, json_object_get(sums, "amendments"));
    a->reader.at.count = json_integer_at(sums, "entries");
    text_copy_printable(a->reader.at.id, sizeof a->reader.at.id,
                        json_span(json_object_get(sums, "last_id")));
}

static size_t uses_size(const struct accounts *a, size_t source)
{
    return a->settings->sources[source].example_count * sizeof *a->uses[source];
}

void accounts_open(struct accounts *a, const struct settings *s, uint64_t next_seq,
                   const redisReply *hash)
{
    *a = (struct accounts){.settings = s,
                           .next_seq = next_seq,
                           .reader = {take_entry, take_unreadable, a},
                           .faults = json_array(),
                           .amendments = json_array()};
    /* qsort and bsearch take no NULL, even for an empty array. */
    a->evals.items = mem_grow(NULL, 0, &a->evals.capacity, sizeof *a->evals.items);
    json_t *sums = json_parse(resp_span(resp_field(hash, "sums")), &(struct error){0});
    if (sums_are_sound(sums))
        read_sums(a, sums);
    json_decref(sums);
    for (size_t i = 0; i < s->source_count; i++) {
        if (s->sources[i].kind != SOURCE_TRAIN)
            continue;
        a->uses[i] = mem_new(1, uses_size(a, i));
        char name[32];
        snprintf(name, sizeof name, "uses:%zu", i);
        struct span stored = resp_span(resp_field(hash, name));
        if (stored.size == uses_size(a, i))
            memcpy(a->uses[i], stored.data, stored.size);
    }
}

/* Drops the gaps that have been filled. */
static json_t *list_gaps(struct accounts *a)
{
    json_t *list = json_array();
    for (size_t i = 0; i < a->gap_count; i++) {
        if (a->gaps[i].is_filled)
            continue;
        a->gaps[json_array_size(list)] = a->gaps[i];
        json_array_append_new(list, json_integer((json_int_t)a->gaps[i].seq));
    }
    a->gap_count = json_array_size(list);
    return list;
}

void accounts_store(struct accounts *a, struct resp_command *command)
{
    a->cut_groups += (int64_t)a->groups.count;
    a->groups.count = a->evals.count = 0;
    json_t *sums =
        json_pack("{sI ss sI so sO sO}", "entries", (json_int_t)a->reader.at.count, "last_id",
                  a->reader.at.id, "highest_seq", (json_int_t)a->highest_seq, "gaps", list_gaps(a),
                  "faults", a->faults, "amendments", a->amendments);
#define WRITE(field) json_object_set_new(sums, #field, json_integer(a->field));
    NUMBERS(WRITE)
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        json_object_set_new(sums, OUTCOME_NAMES[outcome], json_integer(a->outcomes[outcome]));
    struct buf text = {0};
    json_write(&text, sums);
    json_decref(sums);
    resp_add_text(command, "sums");
    resp_add(command, buf_span(&text));
    for (size_t i = 0; i < a->settings->source_count; i++) {
        if (!a->uses[i])
            continue;
        buf_truncate(&text, 0);
        buf_printf(&text, "uses:%zu", i);
        resp_add(command, buf_span(&text));
        resp_add(command, (struct span){(const char *)a->uses[i], uses_size(a, i)});
    }
    buf_free(&text);
}

bool store_read_accounts(struct redis *redis, struct accounts *a, const struct settings *s,
                         uint64_t next_seq, struct error *err)
{
    redisReply *hash = redis_call(redis, store_get_hash(s->name, "accounts"), err);
    if (hash)
        accounts_open(a, s, next_seq, hash);
    freeReplyObject(hash);
    return hash != NULL;
}

void accounts_close(struct accounts *a)
{
    for (size_t i = 0; i < COUNT_OF(a->uses); i++)
        free(a->uses[i]);
    json_decref(a->faults);
    json_decref(a->amendments);
    free(a->gaps);
    free(a->groups.items);
    free(a->evals.items);
}
