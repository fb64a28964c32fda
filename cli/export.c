/* rollq export */
#include <inttypes.h>
#include <stdio.h>
#include <uv.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/inspect/run_command.h"
#include "cli/inspect/run_state.h"
#include "cli/inspect/streams.h"
#include "proto/record.h"

enum { FOLLOW_POLL_MS = 50, CREATION_WAIT_MS = 3600000 };

struct export {
    bool follow, evals, no_tokens;
    const struct settings *settings;
    int64_t next_position; /* Among the training groups. */
};

/* Trimming may overtake a reader, and that must not pass in silence. */
static void note_place(struct export *x, struct stream_place place)
{
    if (place.position > x->next_position)
        log_warning("%" PRId64 " groups before %" PRId64 "-%" PRId64 " were trimmed behind the "
                    "trainer; %s",
                    place.position - x->next_position, place.step, place.index,
                    x->follow
                        ? "start the export before the run, or raise keep_steps under [redis]"
                        : "start `rollq export --follow` before the run to save them in time");
    if (place.position >= 0)
        x->next_position = place.position + 1;
}

static json_t *describe_entry(struct export *x, const redisReply *entry)
{
    static const char *const NUMBERS[] = {"step", "generation", "version",     "expected",
                                          "done", "failed",     "min_version", "max_version"};
    const redisReply *fields = resp_at(entry, 1);
    const char *id = resp_text(resp_at(entry, 0));
    json_t *line = json_pack("{ss}", "id", id);
    if (x->evals) {
        json_object_set_new(line, "kind", json_string(resp_text(resp_field(fields, "kind"))));
    } else {
        struct stream_place place = stream_place_of(x->settings, id);
        note_place(x, place);
        json_object_set_new(line, "step", json_integer(place.step));
        json_object_set_new(line, "index", json_integer(place.index));
    }
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++)
        if (resp_field(fields, NUMBERS[i]))
            json_object_set_new(line, NUMBERS[i],
                                json_integer(resp_int(resp_field(fields, NUMBERS[i]), 0)));
    return line;
}

static bool print_entry(void *arg, const redisReply *entry, struct error *err)
{
    struct export *x = arg;
    const redisReply *group = resp_field(resp_at(entry, 1), "group");
    json_t *record = group ? record_decode(resp_span(group), err) : json_object(), *rollout;
    if (!record)
        return error_prefix(err, "entry %s", resp_text(resp_at(entry, 0)));
    size_t index;
    json_array_foreach (json_object_get(record, "rollouts"), index, rollout)
        if (x->no_tokens)
            json_object_del(rollout, "segments");
    json_t *line = describe_entry(x, entry);
    json_object_update_new(line, record);
    json_print_line(line);
    json_decref(line);
    return !ferror(stdout);
}

/* The state is read before the stream, so a run that has ended has nothing more to come. */
static bool export_more(const struct run_connection *c, struct export *x,
                        const struct run_state *first, struct stream_bookmark *at, bool *again,
                        struct error *err)
{
    struct run_state now;
    if (!run_state_read(&now, c->redis, c->run, err))
        return false;
    bool ok = run_state_number(&now, "generation") == run_state_number(first, "generation") ||
              error_fail(err,
                         "the run was rewound to step %" PRId64 ", so later lines are void; "
                         "export it again",
                         run_state_number(&now, "restart_step"));
    ok = ok && stream_read(c->redis, store_key(c->run, x->evals ? "evals" : "groups").text,
                           STREAM_GROUP_PAGE, INT64_MAX, at, print_entry, x, err);
    const char *state = run_state_text(&now, "state");
    *again = x->follow && !c->started_redis && strcmp(state, "running") == 0;
    if (ok && x->follow && strcmp(state, "failed") == 0)
        ok = error_fail(err, "the run has failed: %s", run_state_text(&now, "reason"));
    run_state_free(&now);
    return ok && fflush(stdout) == 0;
}

/* A follower is started beside the broker, which may still be loading data. */
static void await_creation(const struct run_connection *c)
{
    struct error ignored;
    for (uint64_t waited_ms = 0; waited_ms < CREATION_WAIT_MS; waited_ms += FOLLOW_POLL_MS) {
        redisReply *found =
            redis_call(c->redis, RESP("EXISTS", store_key(c->run, "run").text), &ignored);
        bool absent = resp_int(found, 1) == 0;
        freeReplyObject(found);
        if (!absent)
            return;
        if (!waited_ms)
            log_info("waiting for the run \"%s\" to be created", c->run);
        uv_sleep(FOLLOW_POLL_MS);
    }
}

static void export_run(const struct run_connection *c, void *arg, struct error *err)
{
    struct export *x = arg;
    if (x->follow && !c->started_redis)
        await_creation(c);
    struct run_state first;
    if (!run_state_read(&first, c->redis, c->run, err))
        return;
    x->settings = first.settings;
    struct stream_bookmark at = {0};
    bool ok, again;
    while ((ok = export_more(c, x, &first, &at, &again, err)) && again)
        uv_sleep(FOLLOW_POLL_MS);
    if (ok && !x->evals && !at.count && run_state_number(&first, "delivered"))
        log_warning("every group was trimmed behind the trainer; --follow saves them in time");
    run_state_free(&first);
}

int command_export(int argc, char **argv)
{
    struct export x = {0};
    const struct flag flags[] = {
        {'f', "follow", NULL, "Keep printing until the run ends", .on = &x.follow},
        {0, "evals", NULL, "The evaluation groups instead of the training groups", .on = &x.evals},
        {0, "no-tokens", NULL, "Leave out token ids, masks and logprobs", .on = &x.no_tokens},
        {0},
    };
    const struct usage usage = {
        .command = "export",
        .summary = "Prints a run's groups as JSON Lines.",
        .example = "rollq export bio --follow > groups.jsonl",
        .flags = flags,
    };
    return run_command(usage, argc, argv, export_run, &x);
}
