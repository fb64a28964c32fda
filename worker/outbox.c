#include "worker/outbox.h"

#include "base/list.h"
#include "base/log.h"
#include "base/net/loop.h"
#include "base/text.h"

enum {
    RETRY_MS = 100,
    /* What is sent is copied, so a slow Redis must not be offered everything at once. */
    MAX_SENT_BYTES = 4 << 20,
};

struct outbox {
    struct redis *redis;
    const char *run;
    struct list queued; /* Until earlier ones are answered. */
    struct list sent;
    struct list held; /* Until Redis is back, or has room. */
    struct timer *retry;
    size_t bytes, sent_bytes;
    char refusal[256];
};

struct pending_commit {
    struct list link;
    struct outbox *outbox;
    struct resp_command before, after; /* The script's arguments around the group. */
    struct buf group;
    bool in_flight;
    size_t sent_bytes;
    commit_done_fn on_done; /* NULL once forgotten. */
    void *arg;
};

static void free_pending(struct pending_commit *p)
{
    list_remove(&p->link);
    p->outbox->bytes -= p->group.size;
    buf_free(&p->before.arguments);
    buf_free(&p->after.arguments);
    buf_free(&p->group);
    free(p);
}

static void move(struct pending_commit *p, struct list *to)
{
    list_remove(&p->link);
    list_append(to, &p->link);
}

static void hold(struct pending_commit *p)
{
    if (list_empty(&p->outbox->held))
        timer_start(p->outbox->retry, RETRY_MS, RETRY_MS);
    move(p, &p->outbox->held);
}

static void on_reply(void *arg, const redisReply *reply);

/* A group that had to wait asks without its payload first, so that waiting costs little. */
static void send_pending(struct pending_commit *p, bool with_group)
{
    struct outbox *outbox = p->outbox;
    if (!redis_ready(outbox->redis)) {
        hold(p);
        return;
    }
    p->sent_bytes = with_group ? p->group.size : 0;
    outbox->sent_bytes += p->sent_bytes;
    struct resp_command command = store_script(outbox->redis, STORE_COMMIT, outbox->run);
    resp_add_command(&command, &p->before);
    resp_add(&command, with_group ? buf_span(&p->group) : span_of(""));
    resp_add_command(&command, &p->after);
    move(p, &outbox->sent);
    p->in_flight = true;
    redis_send_take(outbox->redis, &command, on_reply, p);
}

static void send_queued(struct outbox *outbox)
{
    while (outbox->sent_bytes < MAX_SENT_BYTES && !list_empty(&outbox->queued))
        send_pending(CONTAINER_OF(outbox->queued.next, struct pending_commit, link), true);
}

static void note_refusal(struct outbox *outbox, const redisReply *reply)
{
    if (resp_is_error(reply) && !outbox->refusal[0])
        log_warning("Redis refuses results, so they are held: %s", resp_text(reply));
    /* A nearly full Redis says "ready" and then refuses the group, which is no recovery. */
    if (reply && !span_is(resp_span(reply), "ready"))
        text_copy_printable(outbox->refusal, sizeof outbox->refusal,
                            resp_is_error(reply) ? resp_span(reply) : span_of(""));
}

static void on_reply(void *arg, const redisReply *reply)
{
    struct pending_commit *p = arg;
    struct span answer = resp_span(reply);
    struct outbox *outbox = p->outbox;
    p->in_flight = false;
    outbox->sent_bytes -= p->sent_bytes;
    note_refusal(outbox, reply);
    if (!p->on_done) {
        free_pending(p);
    } else if (span_is(answer, "ended") || span_is(answer, "gone")) {
        commit_done_fn on_done = p->on_done;
        void *on_done_arg = p->arg;
        free_pending(p);
        on_done(on_done_arg);
    } else if (span_is(answer, "ready")) {
        move(p, &outbox->queued);
    } else {
        hold(p);
    }
    send_queued(outbox);
}

void outbox_retry(struct outbox *outbox)
{
    if (!redis_ready(outbox->redis))
        return;
    timer_stop(outbox->retry);
    list_foreach (node, &outbox->held)
        send_pending(CONTAINER_OF(node, struct pending_commit, link), false);
}

static void on_retry_due(void *outbox)
{
    outbox_retry(outbox);
}

struct pending_commit *outbox_add_take(struct outbox *outbox, struct commit *commit,
                                       commit_done_fn on_done, void *arg)
{
    struct pending_commit *p = mem_new(1, sizeof *p);
    *p = (struct pending_commit){
        .outbox = outbox, .group = commit->group, .on_done = on_done, .arg = arg};
    commit->group = (struct buf){0};
    list_append(&outbox->queued, &p->link);
    outbox->bytes += p->group.size;

    resp_add_text(&p->before, commit->run_id);
    resp_add_int(&p->before, (int64_t)commit->seq);
    resp_add_int(&p->before, commit->source);
    resp_add_int(&p->before, commit->example);
    resp_add_text(&p->before, ending_name(commit->ending));
    resp_add_int(&p->before, commit->version);
    resp_add_text(&p->before, commit->reason ? commit->reason : "");
    resp_add(&p->before, commit->rewards);
    resp_add_int(&p->before, (int64_t)p->group.size);
    struct buf amount = {0};
    for (const struct counter *counter = commit->counters; counter->name; counter++) {
        if (counter->amount == 0)
            continue;
        buf_truncate(&amount, 0);
        json_write_real(&amount, counter->amount);
        resp_add_text(&p->after, counter->name);
        resp_add(&p->after, buf_span(&amount));
    }
    buf_free(&amount);
    send_queued(outbox);
    return p;
}

void outbox_forget(struct pending_commit *pending)
{
    pending->on_done = NULL;
    if (!pending->in_flight)
        free_pending(pending);
}

size_t outbox_bytes(const struct outbox *outbox)
{
    return outbox->bytes;
}

const char *outbox_refusal(const struct outbox *outbox)
{
    bool holding = !list_empty(&outbox->held) || !list_empty(&outbox->sent);
    return holding && outbox->refusal[0] ? outbox->refusal : NULL;
}

struct outbox *outbox_new(struct redis *redis, const char *run)
{
    struct outbox *outbox = mem_new(1, sizeof *outbox);
    outbox->redis = redis;
    outbox->run = run;
    outbox->retry = timer_new(on_retry_due, outbox);
    list_init(&outbox->queued);
    list_init(&outbox->sent);
    list_init(&outbox->held);
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    struct list *lists[] = {&outbox->queued, &outbox->sent, &outbox->held};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_foreach (node, lists[i])
            free_pending(CONTAINER_OF(node, struct pending_commit, link));
    timer_free(outbox->retry);
    free(outbox);
}
