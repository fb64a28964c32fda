/* rollq export */
#include <inttypes.h>
#include <stdio.h>
#include <uv.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "cli/commands.h"
#include "cli/inspect/run_command.h"
#include "cli/supervise/private_redis.h"
#include "proto/record_reader.h"
#include "proto/store/create.h"
#include "proto/store/state.h"
#include "proto/store/streams.h"

enum { FOLLOW_POLL_MS = 50 };

struct export {
    bool follow, evals, failures, filtered, no_tokens;
    int64_t next_position; /* Among the training groups. */
    int64_t last_round;    /* The highest step of a round that has been read to its end. */
    int64_t lost;
};

/* Trimming may overtake a reader, and that must not pass in silence. */
static void note_place(struct export *x, const struct group_entry *entry)
{
    if (entry->position > x->next_position)
        log_warning("%" PRId64 " groups before %" PRId64 "-%" PRId64 " were trimmed behind the "
                    "trainer; %s",
                    entry->position - x->next_position, entry->numbers[ENTRY_STEP],
                    entry->numbers[ENTRY_INDEX],
                    x->follow
                        ? "start the export before the trainer, or raise keep_steps under [redis]"
                        : "start `rollq export --follow` before the trainer to save them in time");
    if (!entry->has_record && entry->numbers[ENTRY_STEP] > x->last_round)
        x->last_round = entry->numbers[ENTRY_STEP];
    if (entry->position >= 0)
        x->next_position = entry->position + 1;
}

static json_t *describe_entry(const struct export *x, const struct group_entry *entry)
{
    json_t *line = json_pack(
        "{ss ss* so*}", "id", entry->id, "kind", *entry->kind ? entry->kind : NULL, "reason",
        x->failures || x->filtered ? json_of_span(span_of(entry->reason)) : NULL);
    for (int i = 0; i < ENTRY_NUMBERS; i++)
        if (entry->numbers[i] >= 0)
            json_object_set_new(line, ENTRY_NUMBER_NAMES[i], json_integer(entry->numbers[i]));
    return line;
}

static bool print_entry(void *arg, const struct group_entry *entry, struct error *err)
{
    struct export *x = arg;
    if (entry->is_lost) {
        log_warning("Redis has lost the record of entry %s", entry->id);
        note_place(x, entry);
        x->lost++;
        return true;
    }
    struct record *record = entry->has_record ? record_open(entry->record, x->failures, err) : NULL;
    if (entry->has_record && !record)
        return error_prefix(err, "entry %s", entry->id);
    note_place(x, entry);
    json_t *line = describe_entry(x, entry);
    if (record)
        record_print(record, line, !x->no_tokens, stdout);
    else
        json_print_line(line);
    json_decref(line);
    record_free(record);
    return !ferror(stdout);
}

/* The state is read before the stream, so a run that has ended has nothing more to come. */
static bool export_more(const struct run_connection *c, struct group_reader *reader,
                        const struct run_header *first, bool *again, struct error *err)
{
    struct export *x = reader->arg;
    struct run_header now;
    if (!store_read_header(c->redis, c->run, &now, err))
        return false;
    if (now.generation != first->generation)
        return error_fail(err,
                          "the run was rewound to step %" PRId64 ", so later lines are void; "
                          "export it again",
                          now.restart_step);
    if (now.amendments != first->amendments)
        return error_fail(err,
                          "the run was amended after step %" PRId64 ", so later lines are void; "
                          "export it again",
                          now.kept[SOURCE_TRAIN]);
    if (!run_header_is_settled(&now, err))
        return false;
    if (reader->stream == STREAM_EVALS && now.evals_trimmed > x->last_round) {
        x->last_round = now.evals_trimmed;
        log_warning("the rounds up to step %" PRId64 " were trimmed; --follow saves them in time, "
                    "and max_eval_bytes under [redis] keeps more",
                    now.evals_trimmed);
    }
    if (!store_read_groups(c->redis, reader, err))
        return false;
    if (x->follow && now.phase == RUN_FAILED)
        return error_fail(err, "the run has failed: %s", now.reason);
    *again = x->follow && !c->started_redis && now.phase == RUN_RUNNING;
    return fflush(stdout) == 0;
}

static bool is_same_run(const struct run_connection *c, const struct settings *s, struct error *err)
{
    struct stored_run now;
    if (!store_find_run(c->redis, c->run, &now, err))
        return false;
    bool is_same = now.settings && strcmp(now.settings->origin.run_id, s->origin.run_id) == 0;
    settings_free(now.settings);
    return is_same || error_fail(err, "Redis came back without the run; export it again");
}

/* The reader keeps its place, so an outage leaves no gap and no repeat. */
static bool export_patiently(const struct run_connection *c, struct group_reader *reader,
                             const struct run_header *first, bool *again, struct error *err)
{
    const struct export *x = reader->arg;
    for (uint64_t since_ms = 0;;) {
        if ((!since_ms || is_same_run(c, reader->settings, err)) &&
            export_more(c, reader, first, again, err))
            return true;
        if (!x->follow || (redis_ready(c->redis) && !err->is_absent) ||
            (c->is_private && private_redis_was_stopped(c->run)))
            return false;
        if (!since_ms) {
            log_warning("%s", err->text);
            since_ms = clock_ms();
        }
        if (clock_ms() - since_ms > reader->settings->outage_ms)
            return error_prefix(err, "giving up after outage_seconds");
        *err = (struct error){0};
    }
}

static void export_run(const struct run_connection *c, void *arg, struct error *err)
{
    struct export *x = arg;
    if (x->follow && !c->started_redis)
        run_await_creation(c);
    struct run_state first;
    if (!store_read_state(c->redis, c->run, &first, err))
        return;
    struct group_reader reader = {.settings = first.settings, .on_entry = print_entry, .arg = x};
    reader.stream = x->failures   ? STREAM_FAILURES
                    : x->filtered ? STREAM_FILTERED
                    : x->evals    ? STREAM_EVALS
                                  : STREAM_GROUPS;
    bool ok, again;
    while ((ok = export_patiently(c, &reader, &first.header, &again, err)) && again)
        uv_sleep(FOLLOW_POLL_MS);
    if (ok && reader.stream == STREAM_GROUPS && !reader.at.count && first.header.delivered)
        log_warning("every group was trimmed behind the trainer; --follow saves them in time");
    if (ok && x->lost)
        error_set(err, ERROR_FAILED,
                  "%" PRId64 " group%s left out; rewind to a step before the first to have them "
                  "made again",
                  x->lost, x->lost == 1 ? " was" : "s were");
    run_state_free(&first);
}

int command_export(int argc, char **argv)
{
    struct export x = {.last_round = -1};
    const struct flag flags[] = {
        {'f', "follow", NULL, "Keep printing until the run ends", .on = &x.follow},
        {0, "evals", NULL, "The evaluation groups instead of the training groups", .on = &x.evals},
        {0, "failures", NULL, "The last groups that went wrong, with their transcripts",
         .on = &x.failures},
        {0, "filtered", NULL, "A sample of the last groups that were filtered", .on = &x.filtered},
        {0, "no-tokens", NULL, "Leave out token ids, masks and logprobs", .on = &x.no_tokens},
        {0},
    };
    const struct usage usage = {
        .command = "export",
        .summary =
            "Prints a run's groups as JSON Lines. A group is one example with its rollouts.\n"
            "Steps that a trainer has used are trimmed, so to keep them all, start this with\n"
            "--follow before the trainer.",
        .example = "rollq export capitals --follow > groups.jsonl",
        .flags = flags,
    };
    return run_command(usage, argc, argv, export_run, &x);
}
