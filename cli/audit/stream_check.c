#include "cli/audit/stream_check.h"

#include <inttypes.h>

#include "cli/inspect/streams.h"
#include "proto/record.h"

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
        audit_fault(a, "%sentry %s has no delivery of its own in the ledger",
                    d ? "duplicate: " : "", id);
    else if (!record)
        audit_fault(a, "entry %s: %s", id, why.text);
    else if (!record_matches(a, record, d) ||
             resp_int(resp_field(fields, "seq"), 0) != (int64_t)d->seq ||
             resp_int(resp_field(fields, "example"), -1) != d->example ||
             resp_int(resp_field(fields, "version"), -1) != d->version ||
             !span_is(resp_span(resp_field(fields, "env")), a->settings->sources[d->source].name) ||
             hash_rewards(resp_text(resp_field(fields, "rewards"))) != d->rewards_hash)
        audit_fault(a, "entry %s is not the group that the ledger recorded for task %" PRIu64, id,
                    d->seq);
    if (d)
        d->found = true;
    json_decref(record);
}

static bool take_group(void *arg, const redisReply *entry, struct error *err)
{
    (void)err;
    struct audit *a = arg;
    const char *id = resp_text(resp_at(entry, 0));
    int64_t position = stream_place_of(a->settings, id).position;
    if (position >= (int64_t)a->groups.count) {
        a->newest_position = position;
        return true;
    }
    a->in_stream++;
    check_entry(a, id, resp_at(entry, 1), position < 0 ? NULL : &a->groups.items[position]);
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
static void check_for_gaps(struct audit *a, const struct run_state *now)
{
    int64_t trimmed = run_state_number(now, "trimmed"), per_step = a->settings->groups_per_step;
    for (size_t i = 0; i < a->groups.count; i++)
        if (!a->groups.items[i].found && a->groups.items[i].step > trimmed)
            audit_fault(a, "gap: group %" PRId64 "-%" PRId64 " is missing from the stream",
                        a->groups.items[i].step, (int64_t)i % per_step);
    for (size_t i = 0; i < a->evals.count; i++)
        if (!a->evals.items[i].found)
            audit_fault(a,
                        "gap: the evaluation group of task %" PRIu64 " is missing from its stream",
                        a->evals.items[i].seq);
    if (a->newest_position >= run_state_number(now, "delivered"))
        audit_fault(a, "entry %" PRId64 "-%" PRId64 " has no delivery of its own in the ledger",
                    settings_full_step(a->settings, a->newest_position) + 1,
                    a->newest_position % per_step);
}

static bool read_stream(struct audit *a, const char *name, int64_t limit, stream_entry_fn on_entry,
                        struct error *err)
{
    return stream_read(a->redis, store_key(a->settings->name, name).text, STREAM_GROUP_PAGE, limit,
                       &(struct stream_bookmark){0}, on_entry, a, err);
}

bool check_streams(struct audit *a, struct error *err)
{
    qsort(a->evals.items, a->evals.count, sizeof *a->evals.items, by_seq);
    int64_t eval_count = resp_int(run_state_part(&a->state, RUN_EVALS_LENGTH), 0);
    struct run_state now;
    if (!read_stream(a, "groups", INT64_MAX, take_group, err) ||
        !read_stream(a, "evals", eval_count, take_eval, err) ||
        !run_state_read(&now, a->redis, a->settings->name, err))
        return false;
    bool rewound =
        run_state_number(&now, "generation") != run_state_number(&a->state, "generation");
    if (!rewound)
        check_for_gaps(a, &now);
    run_state_free(&now);
    return !rewound || error_fail(err, "the run was rewound during the audit; run it again");
}
