#include "proto/store/commit.h"

#include "proto/store/calls.h"

enum { FRAMING_BYTES = 32 };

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
    commit_answer_fn on_answer;
    void *arg;
};

static void on_reply(void *arg, const redisReply *reply)
{
    static const char *const ANSWERS[] = {"", "ended", "gone", "wait", "ready"};
    const struct sending *sending = arg;
    sending->on_answer(sending->arg,
                       (enum commit_answer)store_choice(reply, ANSWERS, COUNT_OF(ANSWERS)),
                       store_refusal(reply));
}

void commit_send(struct redis *redis, const char *run, const struct packed_commit *packed,
                 bool with_group, commit_answer_fn on_answer, void *arg)
{
    struct resp_command command = store_script(redis, STORE_COMMIT, run);
    resp_add_command(&command, &packed->task);
    resp_add_command(&command, &packed->before);
    struct span group = with_group ? buf_span(&packed->group) : span_of("");
    buf_reserve(&command.arguments, group.size + packed->after.arguments.size + FRAMING_BYTES);
    resp_add(&command, group);
    resp_add_command(&command, &packed->after);
    struct sending sending = {on_answer, arg};
    redis_send_copy(redis, command, on_reply, &sending, sizeof sending);
}
