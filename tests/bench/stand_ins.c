/* Usage: stand_ins BROKER REDIS_URL RUN COUNT
 *
 * Workers that speak the wire protocol, each on its own connection, and commit a one-byte group for
 * every task at once. They share one connection to Redis, and run until they are killed. */
#include <stdio.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/net/zsock.h"
#include "base/text.h"
#include "proto/figures.h"
#include "proto/store/store.h"
#include "proto/wire.h"
#include "worker/outbox.h"

enum {
    CREDIT = 64,
    BEAT_MS = 1000,
    /* ZeroMQ gives each queue a second 16 KB block after 256 messages, and then reuses the two.
     * Reaching that at once keeps it from passing for a leak. */
    WARM_UP_BEATS = 300,
};

struct stand_in {
    char name[32], run_id[64];
    struct zsock *socket;
    struct timer *status;
    struct outbox *outbox;
};

static void send_message(struct stand_in *s, struct wire_message message)
{
    struct buf frame = {0};
    wire_encode(&frame, &message);
    zsock_send(s->socket, span_of(""), buf_span(&frame));
    buf_free(&frame);
}

static void send_status(void *stand_in)
{
    send_message(stand_in,
                 (struct wire_message){.type = WIRE_STATUS, .credit = CREDIT, .text = span_of("")});
}

/* As in a real worker, one status covers the news of a turn of the loop. */
static void on_news(void *arg)
{
    struct stand_in *s = arg;
    timer_start(s->status, 0, BEAT_MS);
}

static void warm_up(struct stand_in *s)
{
    for (int i = 0; i < WARM_UP_BEATS; i++)
        send_status(s);
}

/* As large as a real worker's. */
static struct span usual_figures(void)
{
    static struct buf packed;
    struct figures f = {0};
    for (enum figure figure = 0; !packed.size && figure < FIGURE_STALENESS; figure++)
        figures_note(&f, figure, figure % 3 ? 1 : 0.25);
    if (!packed.size) {
        figures_add_metric(&f, span_of("correct_answer"), (struct mean){1, 1});
        figures_add_metric(&f, span_of("format"), (struct mean){0.25, 1});
        figures_pack(&f, &packed);
        figures_free(&f);
    }
    return buf_span(&packed);
}

static void commit_task(struct stand_in *s, const struct wire_message *task)
{
    struct commit commit = {.run_id = s->run_id,
                            .seq = task->seq,
                            .source = (uint32_t)task->source,
                            .example = (uint32_t)task->example,
                            .ending = ENDING_DELIVERED,
                            .rewards = span_of("[]"),
                            .stops = span_of("answered"),
                            .figures = usual_figures()};
    buf_add_text(&commit.group, "-");
    outbox_add_take(s->outbox, &commit, on_news, s);
}

static void on_message(void *arg, struct span route, struct span body)
{
    (void)route;
    struct stand_in *s = arg;
    struct wire_message m;
    if (wire_decode(&m, body) != WIRE_OK)
        abort();
    if (m.type == WIRE_WELCOME)
        text_copy_printable(s->run_id, sizeof s->run_id, m.run_id);
    if (m.type == WIRE_WHO)
        send_message(s, (struct wire_message){
                            .type = WIRE_HELLO, .name = span_of(s->name), .seqs = span_of("")});
    else if (m.type == WIRE_WELCOME)
        warm_up(s);
    else if (m.type == WIRE_TASK)
        commit_task(s, &m);
}

int main(int argc, char **argv)
{
    int64_t count;
    if (argc != 5 || !text_to_int(span_of(argv[4]), &count))
        return ERROR_INVALID;
    loop_raise_file_limit();
    struct error err = {0};
    struct redis *redis = store_connect(argv[2], argv[3], &err);
    if (!redis)
        return log_failure(&err);
    struct outbox *outbox = outbox_new(redis, argv[3]);
    for (int i = 0; i < count; i++) {
        struct stand_in *s = mem_new(1, sizeof *s);
        snprintf(s->name, sizeof s->name, "stand-in-%d", i);
        s->outbox = outbox;
        s->status = timer_new(send_status, s);
        s->socket = zsock_connect(argv[1], NULL, on_message, s, &err);
        if (!s->socket)
            return log_failure(&err);
        on_news(s);
    }
    loop_run_until(&(bool){false});
}
