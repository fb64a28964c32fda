#include "base/net/rpc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/net/child.h"
#include "base/net/loop.h"
#include "base/program.h"
#include "base/seq_map.h"
#include "base/text.h"

enum {
    TICK_MS = 250,
    START_MS = 30 * 60 * 1000, /* It may download a data set. */
    STOP_MS = 10000,
    LATE_PING_MS = 50,
    REMEMBERED_TICKS = 40, /* Roughly, in `lateness`. */
    MAX_LINE_BYTES = 256 << 20,
    READ_BYTES = 64 * 1024,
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
    pid_t pid; /* 0 once it has been waited for. */
    uv_pipe_t *input, *output;
    struct buf received;
    struct timer *tick;
    struct seq_map requests;
    uint64_t last_id, written_bytes;
    json_t *description;
    struct error end; /* Why it has ended, once that is known. */
    uint64_t silent_ms, ping_ms;
    uint64_t stalled_ms, stalled_since_ms;
    struct child_leaving leaving;
    bool was_late, is_patient, is_ungreeted;
    double lateness;
};

static struct request *request_of(struct list *node)
{
    return CONTAINER_OF(seq_entry_of(node), struct request, entry);
}

struct writing {
    uv_write_t request;
    struct buf line;
};

static void on_written(uv_write_t *request, __attribute__((unused)) int status)
{
    buf_free(&((struct writing *)request)->line);
    free(request);
}

/* A failed write means that it has ended, which the other pipe will show. */
static void write_take(struct rpc *rpc, struct buf line)
{
    struct writing *w = mem_new(1, sizeof *w);
    buf_add_text(&line, "\n");
    w->line = line;
    rpc->written_bytes += line.size;
    uv_buf_t bytes = {line.data, line.size};
    if (uv_write(&w->request, (uv_stream_t *)rpc->input, &bytes, 1, on_written) != 0)
        on_written(&w->request, 0);
}

static void write_request(struct rpc *rpc, uint64_t id, struct span body)
{
    struct buf line = {0};
    buf_printf(&line, "{\"jsonrpc\":\"2.0\",\"id\":%" PRIu64 ",", id);
    buf_add_span(&line, span_slice(body, strlen("{"), body.size));
    write_take(rpc, line);
}

static void send_request(struct request *r)
{
    r->offset = r->rpc->written_bytes;
    write_request(r->rpc, r->entry.seq, r->body);
}

static uint64_t bytes_read_by_process(const struct rpc *rpc)
{
    int fd = -1, in_pipe = 0;
    uv_fileno((uv_handle_t *)rpc->input, &fd);
    ioctl(fd, FIONREAD, &in_pipe);
    return rpc->written_bytes - (uint64_t)in_pipe -
           uv_stream_get_write_queue_size((uv_stream_t *)rpc->input);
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
    if (rpc->input) {
        loop_close_and_free(rpc->input);
        loop_close_and_free(rpc->output);
    }
    if (rpc->pid)
        kill(rpc->pid, SIGKILL);
    int status = rpc->pid ? child_wait(rpc->pid, 0) : 0;
    if (rpc->pid)
        child_end_group(rpc->pid);
    if (!rpc->end.kind && status > SIGNAL_STATUS)
        error_set(&rpc->end, ERROR_FAILED, "its process ended (%s)",
                  strsignal(status - SIGNAL_STATUS));
    else if (!rpc->end.kind)
        error_set(&rpc->end, ERROR_FAILED, "its process exited with status %d%s", status,
                  rpc->state == STARTING ? rpc->options.if_mute : "");
    timer_stop(rpc->tick);
    buf_free(&rpc->received);
    rpc->input = rpc->output = NULL;
    rpc->pid = 0;
    rpc->state = STOPPED;
}

/* A callback may cancel other requests, and start the next process with a new one. */
static void die(struct rpc *rpc)
{
    bool was_ready = rpc->state == READY;
    uint64_t read_bytes = was_ready ? bytes_read_by_process(rpc) : 0;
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
        write_take(rpc, line);
    }
    list_foreach (node, &rpc->requests.all)
        send_request(request_of(node));
}

static void take_line(struct rpc *rpc, struct span line);

/* A response that cannot be read, as when it nests too deep, becomes an error if its id comes
 * first. Its request would otherwise wait until its time is up. */
static void take_unreadable(struct rpc *rpc, struct span line, const struct error *why)
{
    char start[64], id[16], key[8];
    text_copy_printable(start, sizeof start, text_cut(line, sizeof start));
    if (sscanf(start, "{ \"jsonrpc\" : \"2.0\" , \"id\" : %15[0-9] , \"%7[a-z]", id, key) != 2 ||
        (strcmp(key, "result") != 0 && strcmp(key, "error") != 0))
        return;
    char reason[sizeof why->text];
    text_copy_printable(reason, sizeof reason, span_of(why->text));
    json_t *response = json_pack("{sI s{si ss+}}", "id", strtoll(id, NULL, 10), "error", "code",
                                 PARSE_ERROR, "message", "its reply cannot be read: ", reason);
    struct buf text = {0};
    json_write(&text, response);
    buf_reserve(&text, HTTP_BODY_PADDING);
    take_line(rpc, buf_span(&text));
    buf_free(&text);
    json_decref(response);
}

/* Anything but a response is ignored: servers log there, and send notifications. */
static void take_line(struct rpc *rpc, struct span line)
{
    struct error why = {0};
    json_t *response = json_parse_rounding(line, &why);
    if (!response)
        take_unreadable(rpc, line, &why);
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
    json_decref(response);
}

static void make_room(uv_handle_t *pipe, __attribute__((unused)) size_t suggested, uv_buf_t *out)
{
    struct rpc *rpc = pipe->data;
    *out = (uv_buf_t){buf_reserve(&rpc->received, READ_BYTES + HTTP_BODY_PADDING), READ_BYTES};
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *fresh)
{
    struct rpc *rpc = pipe->data;
    struct buf *all = &rpc->received;
    if (size > 0) {
        char *start = all->data, *end = fresh->base + size;
        for (char *at = fresh->base; (at = memchr(at, '\n', (size_t)(end - at))); start = ++at)
            take_line(rpc, (struct span){start, (size_t)(at - start)});
        all->size = (size_t)(end - start);
        if (start != all->data)
            memmove(all->data, start, all->size);
    }
    if (all->size > MAX_LINE_BYTES)
        error_set(&rpc->end, ERROR_FAILED, "it wrote a line of over %d MiB", MAX_LINE_BYTES >> 20);
    if (size < 0 || rpc->end.kind)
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
    /* Its own children may hold the pipe open. */
    if (rpc->pid && child_has_ended(rpc->pid))
        kill(-rpc->pid, SIGKILL);
    if (rpc->end.kind)
        die(rpc);
    else if (!is_starting)
        watch_requests(rpc);
}

static uv_pipe_t *open_pipe(struct rpc *rpc, int fd)
{
    uv_pipe_t *pipe = mem_new(1, sizeof *pipe);
    uv_pipe_init(uv_default_loop(), pipe, 0);
    uv_pipe_open(pipe, fd);
    pipe->data = rpc;
    return pipe;
}

static bool spawn(struct rpc *rpc, const char *program, const char **argv)
{
    argv[0] = program; /* Python finds its virtual environment by it. */
    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) != 0)
        return error_fail(&rpc->end, "cannot start it: %s", strerror(errno));
    if (pipe2(output, O_CLOEXEC) != 0) {
        close(input[0]);
        close(input[1]);
        return error_fail(&rpc->end, "cannot start it: %s", strerror(errno));
    }
    pid_t pid =
        child_start(program, argv,
                    &(struct child_setting){input[0], output[1], rpc->options.folder}, &rpc->end);
    close(input[0]);
    close(output[1]);
    rpc->pid = pid > 0 ? pid : 0;
    rpc->input = open_pipe(rpc, input[1]);
    rpc->output = open_pipe(rpc, output[0]);
    uv_read_start((uv_stream_t *)rpc->output, make_room, on_read);
    return pid > 0;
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
    if (!program) {
        error_set(&rpc->end, ERROR_FAILED, "there is no program %s%s", argv[0],
                  rpc->options.if_missing);
    } else if (spawn(rpc, program, argv)) {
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
    if (rpc->state == READY) {
        child_dismiss(&rpc->leaving, rpc->pid, STOP_MS);
        rpc->pid = 0;
    }
    if (rpc->state != STOPPED)
        end_process(rpc);
}

struct rpc_state rpc_state(const struct rpc *rpc)
{
    return (struct rpc_state){.description = rpc->description,
                              .is_ungreeted = rpc->is_ungreeted,
                              .is_running = rpc->state != STOPPED,
                              .is_leaving = rpc->leaving.pid,
                              .is_overloaded = rpc->state == READY && rpc->lateness > 0.5,
                              .requests = rpc->requests.count,
                              .stalled_ms = stalled_ms(rpc)};
}

struct rpc *rpc_new(const struct rpc_options *options)
{
    struct rpc *rpc = mem_new(1, sizeof *rpc);
    rpc->options = *options;
    rpc->options.start_ms = options->start_ms ? options->start_ms : START_MS;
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
    child_see_off(&rpc->leaving);
    seq_map_free(&rpc->requests);
    timer_free(rpc->tick);
    json_decref(rpc->description);
    free(rpc);
}
