#include "cli/audit/stream_check.h"

#include <inttypes.h>

#include "proto/record_reader.h"
#include "proto/store/streams.h"

static bool record_matches(const struct audit *a, const struct record *record,
                           const struct delivery *d)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < record_rollout_count(record); i++)
        hash = hash_reward(hash, record_reward(record, i));
    return hash == d->rewards_hash &&
           record_rollout_count(record) == a->settings->sources[d->source].group_size &&
           record_number(record, "seq") == (int64_t)d->seq &&
           record_number(record, "example") == d->example;
}

static void check_entry(struct audit *a, const struct group_entry *e, struct delivery *d)
{
    struct error why;
    struct record *record = record_open(e->record, false, &why);
    if (!d || d->found)
        audit_fault(a, "%sentry %s has no delivery of its own in the ledger",
                    d ? "duplicate: " : "", e->id);
    else if (e->is_lost)
        audit_fault(a, "gap: Redis has lost the record of entry %s", e->id);
    else if (!record)
        audit_fault(a, "entry %s: %s", e->id, why.text);
    else if (!record_matches(a, record, d) || e->seq != (int64_t)d->seq ||
             e->example != d->example || e->numbers[ENTRY_VERSION] != d->version ||
             strcmp(e->env, a->settings->sources[d->source].name) != 0 ||
             hash_rewards(e->rewards) != d->rewards_hash)
        audit_fault(a, "entry %s is not the group that the ledger recorded for task %" PRIu64,
                    e->id, d->seq);
    if (d)
        d->found = true;
    record_free(record);
}

static bool take_group(void *arg, const struct group_entry *entry, struct error *err)
{
    (void)err;
    struct audit *a = arg;
    struct deliveries *groups = &a->accounts.groups;
    int64_t index = entry->position - a->accounts.cut_groups;
    if (entry->position < 0) {
        check_entry(a, entry, NULL);
    } else if (index >= (int64_t)groups->count) {
        a->newest_position = entry->position;
    } else if (index >= 0) {
        a->in_stream++;
        check_entry(a, entry, &groups->items[index]);
    }
    return true;
}

static int by_seq(const void *a, const void *b)
{
    uint64_t first = ((const struct delivery *)a)->seq, second = ((const struct delivery *)b)->seq;
    return (first > second) - (first < second);
}

/* With its ledger entry gone, a group can only be compared with its own entry. */
static void check_alone(struct audit *a, const struct group_entry *e)
{
    const struct settings *s = a->settings;
    struct delivery d = {.seq = (uint64_t)e->seq,
                         .example = (uint32_t)e->example,
                         .version = e->numbers[ENTRY_VERSION],
                         .rewards_hash = hash_rewards(e->rewards)};
    size_t size = ledger_sum_rewards(e->rewards, &(double){0});
    for (uint32_t i = 0; i < s->source_count; i++)
        if (strcmp(s->sources[i].name, e->env) == 0 && s->sources[i].group_size == size)
            d.source = i;
    check_entry(a, e, &d);
}

/* The ledger cannot show that a group is missing from a round of its cut part. */
static void count_in_round(struct audit *a, const struct group_entry *e)
{
    int64_t step = e->numbers[ENTRY_STEP];
    char name[64];
    snprintf(name, sizeof name, "%.8s round of step %" PRId64, e->kind, step);
    int64_t count = json_integer_at(a->rounds, name);
    if (e->has_record)
        json_object_set_new(a->rounds, name, json_integer(count + 1));
    else if (count < e->numbers[ENTRY_DONE] && step <= a->state.header.ledger_step)
        json_object_set_new(a->short_rounds, name, json_integer(step));
}

static bool take_eval(void *arg, const struct group_entry *entry, struct error *err)
{
    (void)err;
    struct audit *a = arg;
    struct deliveries *evals = &a->accounts.evals;
    struct delivery key = {.seq = (uint64_t)entry->seq};
    struct delivery *d = bsearch(&key, evals->items, evals->count, sizeof key, by_seq);
    if (entry->has_record && (d || key.seq > a->accounts.cut_seq))
        check_entry(a, entry, d);
    else if (entry->has_record)
        check_alone(a, entry);
    if (a->state.header.ledger_cut)
        count_in_round(a, entry);
    return true;
}

/* `now` was read after the streams, so it allows for what was trimmed or added meanwhile. */
static void check_for_gaps(struct audit *a, const struct run_header *now)
{
    int64_t per_step = a->settings->groups_per_step;
    const struct deliveries *groups = &a->accounts.groups, *evals = &a->accounts.evals;
    for (size_t i = 0; i < groups->count; i++)
        if (!groups->items[i].found && groups->items[i].step > now->trimmed)
            audit_fault(a, "gap: group %" PRId64 "-%" PRId64 " is missing from the stream",
                        groups->items[i].step, (int64_t)i % per_step);
    for (size_t i = 0; i < evals->count; i++)
        if (!evals->items[i].found && evals->items[i].step > now->evals_trimmed)
            audit_fault(a,
                        "gap: the evaluation group of task %" PRIu64 " is missing from its stream",
                        evals->items[i].seq);
    const char *round;
    const json_t *step;
    json_object_foreach (a->short_rounds, round, step)
        if (json_integer_value(step) > now->evals_trimmed)
            audit_fault(a, "gap: a group of the %s is missing from its stream", round);
    if (a->newest_position >= now->delivered)
        audit_fault(a, "entry %" PRId64 "-%" PRId64 " has no delivery of its own in the ledger",
                    settings_full_step(a->settings, a->newest_position) + 1,
                    a->newest_position % per_step);
}

bool check_streams(struct audit *a, struct error *err)
{
    qsort(a->accounts.evals.items, a->accounts.evals.count, sizeof(struct delivery), by_seq);
    struct group_reader groups = {a->settings, .on_entry = take_group, .arg = a};
    struct group_reader evals = {a->settings, .stream = STREAM_EVALS, .on_entry = take_eval,
                                 .arg = a, .last_id = a->state.last_eval_id};
    struct run_header now;
    if (!store_read_groups(a->redis, &groups, err) || !store_read_groups(a->redis, &evals, err) ||
        !store_read_header(a->redis, a->settings->name, &now, err))
        return false;
    if (now.generation != a->state.header.generation ||
        now.amendments != a->state.header.amendments)
        return error_fail(err, "the run was rewound or amended during the audit; run it again");
    check_for_gaps(a, &now);
    return true;
}
