#include "base/net/rpc.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/net/piped_child.h"
#include "base/program.h"
#include "base/seq_map.h"
#include "base/text.h"

enum {
    TICK_MS = 250,
    START_MS = 30 * 60 * 1000, /* It may download a data set. */
    STOP_MS = 10000,
    LATE_PING_MS = 50,
    REMEMBERED_TICKS = 40, /* Roughly, in `lateness`. */
    MAX_ARGUMENTS = 256,
    SIGNAL_STATUS = 128,
    UNAVAILABLE = 503,
    PARSE_ERROR = -32700,
};

enum { GREETING_ID = 1, PING_ID = 2 };

struct request {
    struct http_transfer transfer;
    struct seq_entry entry;
    struct rpc *rpc;
    struct span body;
    uint64_t left_ms; /* Counted in ticks, so that our own freeze is not blamed on the child. */
    size_t max_reply_bytes;
    http_done_fn on_done;
    void *arg;
    uint64_t offset; /* In all that has been written to the process. */
};

struct rpc {
    struct rpc_options options;
    enum { STOPPED, STARTING, READY } state;
    struct piped_child child;
    struct timer *tick;
    struct seq_map requests;
    uint64_t last_id;
    json_t *description;
    struct error end; /* Why it has ended, once that is known. */
    uint64_t silent_ms;
    uint64_t ping_ms; /* When the ping that is under way was sent, or 0. */
    uint64_t stalled_ms, stalled_since_ms;
    bool was_late;   /* The last ping's answer. */
    bool is_patient; /* During rpc_send_and_wait. */
    bool is_ungreeted;
    double lateness; /* The share of recent ticks at which pings were late. */
};

static struct request *request_of(struct list *node)
{
    return CONTAINER_OF(seq_entry_of(node), struct request, entry);
}

static void write_request(struct rpc *rpc, uint64_t id, struct span body)
{
    struct buf line = {0};
    buf_printf(&line, "{\"jsonrpc\":\"2.0\",\"id\":%" PRIu64 ",", id);
    buf_add_span(&line, span_slice(body, strlen("{"), body.size));
    piped_child_write_take(&rpc->child, line);
}

static void send_request(struct request *r)
{
    r->offset = r->rpc->child.written_bytes;
    write_request(r->rpc, r->entry.seq, r->body);
}

static uint64_t stalled_ms(const struct rpc *rpc)
{
    return rpc->stalled_ms + (rpc->stalled_since_ms ? clock_ms() - rpc->stalled_since_ms : 0);
}

static void set_stalled(struct rpc *rpc, bool is_stalled)
{
    rpc->stalled_ms = stalled_ms(rpc);
    rpc->stalled_since_ms = is_stalled ? clock_ms() : 0;
}

static void cancel(struct http_transfer *transfer)
{
    struct request *r = (struct request *)transfer;
    seq_map_remove(&r->rpc->requests, &r->entry);
    free(r);
}

static void answer(struct rpc *rpc, struct request *r, const struct http_reply *reply)
{
    struct request done = *r;
    seq_map_remove(&rpc->requests, &r->entry);
    free(r);
    done.on_done(done.arg, reply);
}

static void end_process(struct rpc *rpc)
{
    int status = piped_child_kill(&rpc->child);
    if (!rpc->end.kind && status > SIGNAL_STATUS)
        error_set(&rpc->end, ERROR_FAILED, "its process ended (%s)",
                  strsignal(status - SIGNAL_STATUS));
    else if (!rpc->end.kind)
        error_set(&rpc->end, ERROR_FAILED, "its process exited with status %d%s", status,
                  rpc->state == STARTING ? rpc->options.if_mute : "");
    timer_stop(rpc->tick);
    rpc->state = STOPPED;
}

/* A callback may cancel other requests, and start the next process with a new one. */
static void die(struct rpc *rpc)
{
    bool was_ready = rpc->state == READY;
    uint64_t read_bytes = was_ready ? piped_child_read_bytes(&rpc->child) : 0;
    end_process(rpc);
    struct error why = rpc->end;
    if (was_ready)
        log_warning("%s: %s; it will be started again", rpc->options.name, why.text);
    struct list *all = &rpc->requests.all;
    for (uint64_t last_id = rpc->last_id;
         !list_empty(all) && request_of(all->next)->entry.seq <= last_id;)
        answer(rpc, request_of(all->next),
               &(struct http_reply){.failure = why.text,
                                    .unreachable = !was_ready,
                                    .was_unread = request_of(all->next)->offset >= read_bytes});
}

static void take_greeting(struct rpc *rpc, const json_t *response)
{
    const json_t *error = json_object_get(response, "error");
    if (error && !(rpc->options.needs_no_greeting && rpc->options.needs_no_greeting(error))) {
        error_set(&rpc->end, ERROR_FAILED, "%s", json_span(json_object_get(error, "message")).data);
        return;
    }
    json_decref(rpc->description);
    rpc->description = json_incref(json_object_get(response, error ? "error" : "result"));
    rpc->is_ungreeted = error;
    rpc->state = READY;
    set_stalled(rpc, false);
    if (rpc->options.after_greeting && !error) {
        struct buf line = {0};
        buf_add_text(&line, rpc->options.after_greeting);
        piped_child_write_take(&rpc->child, line);
    }
    list_foreach (node, &rpc->requests.all)
        send_request(request_of(node));
}

/* A response that cannot be read, as when it nests too deep, becomes an error if its id comes
 * first. Its request would otherwise wait until its time is up. Returns NULL for any other line. */
static json_t *error_in_place_of(struct span line, const struct error *why)
{
    char start[64], id[16], key[8];
    text_copy_printable(start, sizeof start, text_cut(line, sizeof start));
    if (sscanf(start, "{ \"jsonrpc\" : \"2.0\" , \"id\" : %15[0-9] , \"%7[a-z]", id, key) != 2 ||
        (strcmp(key, "result") != 0 && strcmp(key, "error") != 0))
        return NULL;
    char reason[sizeof why->text];
    text_copy_printable(reason, sizeof reason, span_of(why->text));
    return json_pack("{sI s{si ss+}}", "id", strtoll(id, NULL, 10), "error", "code", PARSE_ERROR,
                     "message", "its reply cannot be read: ", reason);
}

/* Any other message is ignored: servers send notifications, and requests of their own. */
static void take_response(struct rpc *rpc, const json_t *response, struct span line)
{
    double number = json_object_get(response, "method") ? 0 : json_number_at(response, "id");
    uint64_t id = number > 0 && number <= (double)rpc->last_id ? (uint64_t)number : 0;
    struct seq_entry *entry = rpc->state == READY ? seq_map_find(&rpc->requests, id) : NULL;
    if (id)
        rpc->silent_ms = 0;
    if (id == GREETING_ID && rpc->state == STARTING) {
        take_greeting(rpc, response);
    } else if (id == PING_ID) {
        rpc->was_late = clock_ms() - rpc->ping_ms > LATE_PING_MS;
        rpc->ping_ms = 0;
        set_stalled(rpc, false);
    } else if (entry) {
        struct request *r = CONTAINER_OF(entry, struct request, entry);
        bool is_unavailable =
            json_integer_at(json_object_get(response, "error"), "code") == UNAVAILABLE;
        struct http_reply reply = {.status = is_unavailable ? UNAVAILABLE : 200, .body = line};
        if (line.size > r->max_reply_bytes)
            reply = (struct http_reply){.failure = "the reply is over the size limit",
                                        .too_large = true};
        answer(rpc, r, &reply);
    }
}

/* What is not JSON may be the server's log. */
static bool on_line(void *arg, struct span line)
{
    struct rpc *rpc = arg;
    struct error why = {0};
    struct buf rewritten = {0};
    json_t *response = json_parse_rounding(line, &why);
    if (!response && (response = error_in_place_of(line, &why))) {
        json_write(&rewritten, response);
        buf_reserve(&rewritten, HTTP_BODY_PADDING);
        line = buf_span(&rewritten);
    }
    take_response(rpc, response, line);
    buf_free(&rewritten);
    json_decref(response);
    return !rpc->end.kind;
}

static void on_end(void *arg, bool is_too_long)
{
    struct rpc *rpc = arg;
    if (is_too_long)
        error_set(&rpc->end, ERROR_FAILED, "it wrote a line of over %d MiB",
                  PIPED_CHILD_MAX_LINE_MIB);
    die(rpc);
}

static struct request *first_overdue(struct rpc *rpc)
{
    list_foreach (node, &rpc->requests.all)
        if (!request_of(node)->left_ms)
            return request_of(node);
    return NULL;
}

static void watch_requests(struct rpc *rpc)
{
    bool is_late = rpc->ping_ms || (rpc->requests.count && rpc->was_late);
    rpc->lateness += (is_late - rpc->lateness) / REMEMBERED_TICKS;
    if (!rpc->ping_ms && rpc->requests.count) {
        rpc->ping_ms = clock_ms();
        set_stalled(rpc, true);
        write_request(rpc, PING_ID, span_of(RPC_PING));
    }
    list_foreach (node, &rpc->requests.all)
        request_of(node)->left_ms -=
            request_of(node)->left_ms < TICK_MS ? request_of(node)->left_ms : TICK_MS;
    for (struct request *r; (r = first_overdue(rpc));)
        answer(rpc, r, &(struct http_reply){.failure = "Timeout was reached", .timed_out = true});
}

static void start(struct rpc *rpc);

static void on_tick(void *arg)
{
    struct rpc *rpc = arg;
    if (rpc->state == STOPPED) {
        if (rpc->requests.count)
            start(rpc);
        return;
    }
    bool is_starting = rpc->state == STARTING;
    rpc->silent_ms =
        is_starting || (rpc->ping_ms && !rpc->is_patient) ? rpc->silent_ms + TICK_MS : 0;
    if (rpc->silent_ms > (is_starting ? rpc->options.start_ms : rpc->options.silence_ms))
        error_set(&rpc->end, ERROR_FAILED, "its process was blocked for %g s",
                  (double)(rpc->silent_ms - TICK_MS) / 1000);
    piped_child_check(&rpc->child);
    if (rpc->end.kind)
        die(rpc);
    else if (!is_starting)
        watch_requests(rpc);
}

/* A failure shows at the next tick. */
static void start(struct rpc *rpc)
{
    set_stalled(rpc, true);
    if (rpc->options.may_start && !rpc->options.may_start(rpc->options.arg)) {
        timer_start(rpc->tick, TICK_MS, 0);
        return;
    }
    const char *argv[MAX_ARGUMENTS + 1] = {0};
    for (size_t i = 0; i < MAX_ARGUMENTS; i++)
        argv[i] = json_string_value(json_array_get(rpc->options.command, i));
    rpc->state = STARTING;
    rpc->end = (struct error){0};
    rpc->silent_ms = rpc->ping_ms = 0;
    rpc->lateness = 0;
    char *program = program_named(argv[0], rpc->options.folder);
    if (!program)
        error_set(&rpc->end, ERROR_FAILED, "there is no program %s%s", argv[0],
                  rpc->options.if_missing);
    argv[0] = program; /* Python finds its virtual environment by it. */
    if (program && piped_child_start(&rpc->child, argv, rpc->options.folder, &rpc->end)) {
        struct buf greeting = {0};
        buf_add_text(&greeting, "{\"method\":\"initialize\",\"params\":");
        json_write(&greeting, rpc->options.greeting);
        buf_add_text(&greeting, "}");
        write_request(rpc, GREETING_ID, buf_span(&greeting));
        buf_free(&greeting);
    }
    free(program);
    timer_start(rpc->tick, rpc->end.kind ? 0 : TICK_MS, TICK_MS);
}

struct http_transfer *rpc_send(struct rpc *rpc, const struct http_request *request,
                               http_done_fn on_done, void *arg)
{
    struct request *r = mem_new(1, sizeof *r);
    *r = (struct request){.transfer = {cancel},
                          .entry.seq = ++rpc->last_id,
                          .rpc = rpc,
                          .body = request->body,
                          .left_ms = request->timeout_ms + TICK_MS,
                          .max_reply_bytes = request->max_reply_bytes,
                          .on_done = on_done,
                          .arg = arg};
    seq_map_add(&rpc->requests, &r->entry);
    if (rpc->state == STOPPED)
        start(rpc);
    else if (rpc->state == READY)
        send_request(r);
    return &r->transfer;
}

struct waiting {
    http_done_fn on_done;
    void *arg;
    bool is_done;
};

static void end_wait(void *arg, const struct http_reply *reply)
{
    struct waiting *w = arg;
    w->on_done(w->arg, reply);
    w->is_done = true;
}

void rpc_send_and_wait(struct rpc *rpc, const struct http_request *request, http_done_fn on_done,
                       void *arg)
{
    struct waiting w = {on_done, arg, false};
    rpc->is_patient = true;
    rpc_send(rpc, request, end_wait, &w);
    loop_run_until(&w.is_done);
    rpc->is_patient = false;
    rpc->lateness = 0;
}

void rpc_stop(struct rpc *rpc)
{
    if (rpc->state == READY)
        piped_child_dismiss(&rpc->child, STOP_MS);
    if (rpc->state != STOPPED)
        end_process(rpc);
}

struct rpc_state rpc_state(const struct rpc *rpc)
{
    return (struct rpc_state){.description = rpc->description,
                              .is_ungreeted = rpc->is_ungreeted,
                              .is_running = rpc->state != STOPPED,
                              .is_leaving = rpc->child.leaving.pid,
                              .is_overloaded = rpc->state == READY && rpc->lateness > 0.5,
                              .requests = rpc->requests.count,
                              .stalled_ms = stalled_ms(rpc)};
}

struct rpc *rpc_new(const struct rpc_options *options)
{
    struct rpc *rpc = mem_new(1, sizeof *rpc);
    rpc->options = *options;
    rpc->options.start_ms = options->start_ms ? options->start_ms : START_MS;
    rpc->child = (struct piped_child){.on_line = on_line, .on_end = on_end, .arg = rpc};
    rpc->tick = timer_new(on_tick, rpc);
    rpc->last_id = PING_ID;
    seq_map_init(&rpc->requests);
    return rpc;
}

void rpc_free(struct rpc *rpc)
{
    if (!rpc)
        return;
    list_foreach (node, &rpc->requests.all)
        free(request_of(node));
    rpc_stop(rpc);
    child_see_off(&rpc->child.leaving);
    seq_map_free(&rpc->requests);
    timer_free(rpc->tick);
    json_decref(rpc->description);
    free(rpc);
}
