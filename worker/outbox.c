#include "worker/outbox.h"

#include "base/list.h"
#include "base/log.h"
#include "base/net/loop.h"
#include "base/text.h"

enum {
    RETRY_MS = 100,
    WARNING_MS = 60000,
    /* What is sent is copied, so a slow Redis must not be offered everything at once. */
    MAX_SENT_BYTES = 4 << 20,
    /* No setting makes Redis hang up on less. */
    SAFE_BYTES = 1 << 20,
    MAX_HANG_UPS = 3,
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
    uint64_t next_warning_ms;
    struct error node_problem; /* Since the last task that ended. */
    bool was_cut;              /* And nothing has been answered since. */
};

struct pending_commit {
    struct list link;
    struct outbox *outbox;
    struct packed_commit commit;
    bool in_flight;
    size_t sent_bytes;
    unsigned hang_ups;
    commit_done_fn on_done; /* NULL once forgotten. */
    void *arg;
};

static void free_pending(struct pending_commit *p)
{
    list_remove(&p->link);
    p->outbox->bytes -= p->commit.group.size;
    packed_commit_free(&p->commit);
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

static void on_answer(void *arg, enum commit_answer answer, const char *refusal);

/* A group that had to wait asks without its payload first, so that waiting costs little. */
static void send_pending(struct pending_commit *p, bool with_group)
{
    struct outbox *outbox = p->outbox;
    if (!redis_ready(outbox->redis)) {
        hold(p);
        return;
    }
    p->sent_bytes = with_group ? p->commit.group.size : 0;
    outbox->sent_bytes += p->sent_bytes;
    move(p, &outbox->sent);
    p->in_flight = true;
    commit_send(outbox->redis, outbox->run, &p->commit, with_group, on_answer, p);
}

static void send_queued(struct outbox *outbox)
{
    while (outbox->sent_bytes < MAX_SENT_BYTES && !list_empty(&outbox->queued))
        send_pending(CONTAINER_OF(outbox->queued.next, struct pending_commit, link), true);
}

static void note_refusal(struct outbox *outbox, enum commit_answer answer, const char *refusal)
{
    /* One full node of a cluster refuses some results all the time. */
    if (refusal && !outbox->refusal[0] && clock_ms() >= outbox->next_warning_ms) {
        log_warning("Redis refuses results, so they are held: %s", refusal);
        outbox->next_warning_ms = clock_ms() + WARNING_MS;
    }
    /* A nearly full Redis says "ready" and then refuses the group, which is no recovery. */
    if (refusal)
        text_copy_printable(outbox->refusal, sizeof outbox->refusal, span_of(refusal));
    else if (answer != COMMIT_UNANSWERED && answer != COMMIT_READY)
        outbox->refusal[0] = '\0';
}

static void note_node_problem(struct pending_commit *p, enum commit_answer answer)
{
    struct outbox *outbox = p->outbox;
    const struct error *problem = commit_problem(outbox->redis, outbox->run, &p->commit);
    if (problem)
        outbox->node_problem = *problem;
    else if (answer == COMMIT_ENDED || answer == COMMIT_GONE)
        outbox->node_problem.kind = ERROR_NONE;
}

/* Redis takes commands in order, so the first that goes unanswered is the one that it hung up on.
 */
static void note_hang_up(struct pending_commit *p, enum commit_answer answer, const char *refusal)
{
    struct outbox *outbox = p->outbox;
    bool is_first = !outbox->was_cut;
    outbox->was_cut =
        answer == COMMIT_UNANSWERED && (!refusal || strstr(refusal, "Protocol error"));
    if (!outbox->was_cut || !is_first || p->sent_bytes < SAFE_BYTES || ++p->hang_ups < MAX_HANG_UPS)
        return;
    char *reason = mem_printf("Redis hangs up on its group of %zu bytes; raise proto-max-bulk-len "
                              "and client-query-buffer-limit there, or lower max_tokens",
                              p->commit.group.size);
    outbox->bytes -= p->commit.group.size;
    packed_commit_fail(&p->commit, reason);
    free(reason);
}

static void on_answer(void *arg, enum commit_answer answer, const char *refusal)
{
    struct pending_commit *p = arg;
    struct outbox *outbox = p->outbox;
    p->in_flight = false;
    outbox->sent_bytes -= p->sent_bytes;
    note_refusal(outbox, answer, refusal);
    note_node_problem(p, answer);
    note_hang_up(p, answer, refusal);
    if (!p->on_done) {
        free_pending(p);
    } else if (answer == COMMIT_ENDED || answer == COMMIT_GONE) {
        commit_done_fn on_done = p->on_done;
        void *on_done_arg = p->arg;
        free_pending(p);
        on_done(on_done_arg);
    } else if (answer == COMMIT_READY) {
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
        .outbox = outbox, .commit = commit_pack(commit), .on_done = on_done, .arg = arg};
    list_append(&outbox->queued, &p->link);
    outbox->bytes += p->commit.group.size;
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

static bool is_holding(const struct outbox *outbox)
{
    return !list_empty(&outbox->held) || !list_empty(&outbox->sent);
}

const char *outbox_refusal(const struct outbox *outbox)
{
    return is_holding(outbox) && outbox->refusal[0] ? outbox->refusal : NULL;
}

const struct error *outbox_problem(const struct outbox *outbox)
{
    bool lacks_node = redis_ready(outbox->redis) && is_holding(outbox) && outbox->node_problem.kind;
    return lacks_node ? &outbox->node_problem : redis_problem(outbox->redis);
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
