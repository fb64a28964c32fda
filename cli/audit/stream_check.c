#include "cli/audit/stream_check.h"

#include <inttypes.h>

#include "cli/inspect/streams.h"
#include "proto/record.h"

static bool record_matches(const struct books *b, const json_t *record, const struct delivery *d)
{
    const json_t *rollouts = json_object_get(record, "rollouts");
    uint64_t hash = 0;
    for (size_t i = 0; i < json_array_size(rollouts); i++)
        hash = hash_reward(
            hash, json_number_value(json_object_get(json_array_get(rollouts, i), "reward")));
    return hash == d->rewards_hash &&
           json_array_size(rollouts) == b->settings->sources[d->source].group_size &&
           json_integer_value(json_object_get(record, "seq")) == (json_int_t)d->seq &&
           json_integer_value(json_object_get(record, "example")) == d->example;
}

static void check_entry(struct books *b, const char *id, const redisReply *fields,
                        struct delivery *d)
{
    struct error why;
    json_t *record = record_decode(resp_span(resp_field(fields, "group")), &why);
    if (!d || d->found)
        books_fault(b, "%sentry %s has no delivery of its own in the ledger",
                    d ? "duplicate: " : "", id);
    else if (!record)
        books_fault(b, "entry %s: %s", id, why.text);
    else if (!record_matches(b, record, d) ||
             resp_int(resp_field(fields, "seq"), 0) != (int64_t)d->seq ||
             resp_int(resp_field(fields, "example"), -1) != d->example ||
             resp_int(resp_field(fields, "version"), -1) != d->version ||
             !span_is(resp_span(resp_field(fields, "env")), b->settings->sources[d->source].name) ||
             hash_rewards(resp_text(resp_field(fields, "rewards"))) != d->rewards_hash)
        books_fault(b, "entry %s is not the group that the ledger recorded for task %" PRIu64, id,
                    d->seq);
    if (d)
        d->found = true;
    json_decref(record);
}

static bool take_group(void *arg, const redisReply *entry, struct error *err)
{
    (void)err;
    struct books *b = arg;
    const char *id = resp_text(resp_at(entry, 0));
    int64_t position = stream_place_of(b->settings, id).position;
    if (position >= (int64_t)b->groups.count) {
        b->newest_position = position;
        return true;
    }
    b->in_stream++;
    check_entry(b, id, resp_at(entry, 1), position < 0 ? NULL : &b->groups.items[position]);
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
    struct books *b = arg;
    const redisReply *fields = resp_at(entry, 1);
    struct delivery key = {.seq = (uint64_t)resp_int(resp_field(fields, "seq"), 0)};
    if (resp_field(fields, "group"))
        check_entry(b, resp_text(resp_at(entry, 0)), fields,
                    bsearch(&key, b->evals.items, b->evals.count, sizeof key, by_seq));
    return true;
}

/* `now` was read after the streams, so it allows for what was trimmed or added meanwhile. */
static void check_for_gaps(struct books *b, const struct run_state *now)
{
    int64_t trimmed = run_state_number(now, "trimmed"), per_step = b->settings->groups_per_step;
    for (size_t i = 0; i < b->groups.count; i++)
        if (!b->groups.items[i].found && b->groups.items[i].step > trimmed)
            books_fault(b, "gap: group %" PRId64 "-%" PRId64 " is missing from the stream",
                        b->groups.items[i].step, (int64_t)i % per_step);
    for (size_t i = 0; i < b->evals.count; i++)
        if (!b->evals.items[i].found)
            books_fault(b,
                        "gap: the evaluation group of task %" PRIu64 " is missing from its stream",
                        b->evals.items[i].seq);
    if (b->newest_position >= run_state_number(now, "delivered"))
        books_fault(b, "entry %" PRId64 "-%" PRId64 " has no delivery of its own in the ledger",
                    settings_full_step(b->settings, b->newest_position) + 1,
                    b->newest_position % per_step);
}

static bool read_stream(struct books *b, const char *name, int64_t limit, stream_entry_fn on_entry,
                        struct error *err)
{
    return stream_read(b->redis, store_key(b->settings->name, name).text, STREAM_GROUP_PAGE, limit,
                       &(struct stream_bookmark){0}, on_entry, b, err);
}

bool check_streams(struct books *b, struct error *err)
{
    qsort(b->evals.items, b->evals.count, sizeof *b->evals.items, by_seq);
    int64_t eval_count = resp_int(run_state_part(&b->state, RUN_EVALS_LENGTH), 0);
    struct run_state now;
    if (!read_stream(b, "groups", INT64_MAX, take_group, err) ||
        !read_stream(b, "evals", eval_count, take_eval, err) ||
        !run_state_read(&now, b->redis, b->settings->name, err))
        return false;
    bool rewound =
        run_state_number(&now, "generation") != run_state_number(&b->state, "generation");
    if (!rewound)
        check_for_gaps(b, &now);
    run_state_free(&now);
    return !rewound || error_fail(err, "the run was rewound during the audit; run it again");
}
