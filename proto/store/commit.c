#include "proto/store/commit.h"

#include "proto/store/calls.h"
#include "proto/store/spread.h"

enum { FRAMING_BYTES = 32 };

void commit_prepare(struct redis *redis, const struct settings *s)
{
    redis_require_of_nodes(redis, store_confirmation(s));
    for (size_t shard = 0; s->origin.is_spread && shard < SPREAD_SHARDS; shard++)
        redis_node_of(redis, spread_key(s->name, shard).text);
}

static void add_outcome(struct packed_commit *p, const struct commit *commit)
{
    resp_add_text(&p->before, ending_name(commit->ending));
    resp_add_int(&p->before, p->version);
    resp_add_text(&p->before, commit->reason ? commit->reason : "");
    resp_add(&p->before, commit->rewards);
    resp_add(&p->before, commit->stops);
    resp_add(&p->before, commit->figures);
    resp_add_int(&p->before, (int64_t)p->group.size);
}

struct packed_commit commit_pack(struct commit *commit)
{
    struct packed_commit p = {.group = commit->group, .version = commit->version};
    commit->group = (struct buf){0};
    resp_add_text(&p.task, commit->run_id);
    resp_add_int(&p.task, (int64_t)commit->seq);
    resp_add_int(&p.task, commit->source);
    resp_add_int(&p.task, commit->example);
    add_outcome(&p, commit);
    if (commit->is_spread && commit->ending == ENDING_DELIVERED)
        spread_name_record(p.record_field, sizeof p.record_field, commit->run_id, commit->seq);
    struct buf amount = {0};
    for (const struct counter *counter = commit->counters; counter->name; counter++) {
        if (counter->amount == 0)
            continue;
        buf_truncate(&amount, 0);
        json_write_real(&amount, counter->amount);
        resp_add_text(&p.after, counter->name);
        resp_add(&p.after, buf_span(&amount));
    }
    buf_free(&amount);
    return p;
}

void packed_commit_free(struct packed_commit *packed)
{
    buf_free(&packed->task.arguments);
    buf_free(&packed->before.arguments);
    buf_free(&packed->after.arguments);
    buf_free(&packed->group);
}

void packed_commit_fail(struct packed_commit *packed, const char *reason)
{
    struct packed_commit failed = {.version = packed->version};
    resp_add_command(&failed.task, &packed->task);
    add_outcome(&failed, &(struct commit){.ending = ENDING_ERROR,
                                          .reason = reason,
                                          .rewards = span_of("[]"),
                                          .stops = span_of(""),
                                          .figures = span_of("")});
    packed_commit_free(packed);
    *packed = failed;
}

struct sending {
    struct redis *redis;
    const char *run;
    struct packed_commit *packed;
    commit_answer_fn on_answer;
    void *arg;
};

/* For a reply that is missing, or a refusal. */
static void answer_failure(const struct sending *s, const redisReply *reply)
{
    s->on_answer(s->arg, reply || redis_loss() == REDIS_CUT ? COMMIT_UNANSWERED : COMMIT_WAIT,
                 store_refusal(reply));
}

static void on_record_deleted(void *arg, const redisReply *reply)
{
    (void)reply;
    const struct sending *s = arg;
    s->on_answer(s->arg, COMMIT_GONE, NULL);
}

static void on_script_reply(void *arg, const redisReply *reply)
{
    static const char *const ANSWERS[] = {"", "ended", "gone", "wait", "ready"};
    const struct sending *s = arg;
    struct packed_commit *p = s->packed;
    enum commit_answer answer = (enum commit_answer)store_choice(reply, ANSWERS, COUNT_OF(ANSWERS));
    p->may_be_published |= reply ? resp_is_error(reply) : redis_loss() != REDIS_REDIRECTED;
    if (answer == COMMIT_UNANSWERED) {
        answer_failure(s, reply);
    } else if (answer == COMMIT_GONE && p->is_stored && !p->may_be_published) {
        /* The run may be over, with no broker left to sweep. */
        struct store_key key = spread_key(s->run, p->shard);
        redis_send_to(s->redis, key.text, RESP("HDEL", key.text, p->record_field),
                      on_record_deleted, s, sizeof *s);
    } else {
        s->on_answer(s->arg, answer, NULL);
    }
}

static void call_script(const struct sending *s, struct span group)
{
    const struct packed_commit *p = s->packed;
    struct resp_command command = store_script(s->redis, STORE_COMMIT, s->run);
    resp_add_command(&command, &p->task);
    resp_add_command(&command, &p->before);
    buf_reserve(&command.arguments, group.size + p->after.arguments.size + FRAMING_BYTES);
    resp_add(&command, group);
    resp_add_command(&command, &p->after);
    redis_send_copy(s->redis, command, on_script_reply, s, sizeof *s);
}

static void publish_place(const struct sending *s)
{
    char *place =
        mem_printf("%s %s", spread_key(s->run, s->packed->shard).text, s->packed->record_field);
    call_script(s, span_of(place));
    free(place);
}

static void on_record_stored(void *arg, const redisReply *reply)
{
    const struct sending *s = arg;
    s->packed->is_stored = reply && !resp_is_error(reply);
    s->packed->is_unstorable = !reply;
    if (!s->packed->is_stored)
        answer_failure(s, reply);
    else if (redis_ready(s->redis))
        publish_place(s);
    else
        s->on_answer(s->arg, COMMIT_WAIT, NULL);
}

/* The record comes first, so that no entry points to nothing. */
static void store_record(const struct sending *s)
{
    struct packed_commit *p = s->packed;
    p->shard = spread_choose(s->redis, s->run);
    struct store_key key = spread_key(s->run, p->shard);
    struct resp_command command = RESP("HSET", key.text, p->record_field);
    resp_add(&command, buf_span(&p->group));
    redis_send_to(s->redis, key.text, command, on_record_stored, s, sizeof *s);
}

void commit_send(struct redis *redis, const char *run, struct packed_commit *packed,
                 bool with_group, commit_answer_fn on_answer, void *arg)
{
    struct sending s = {redis, run, packed, on_answer, arg};
    packed->is_unstorable = false;
    if (packed->is_stored)
        publish_place(&s);
    else if (with_group && packed->record_field[0])
        store_record(&s);
    else
        call_script(&s, with_group ? buf_span(&packed->group) : span_of(""));
}

const struct error *commit_problem(struct redis *redis, const char *run,
                                   const struct packed_commit *packed)
{
    return packed->is_unstorable ? redis_problem_of(redis, spread_key(run, packed->shard).text)
                                 : NULL;
}
