#include "worker/worker.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/net/zsock.h"
#include "base/rng.h"
#include "worker/metrics.h"
#include "worker/report.h"
#include "worker/session.h"

enum {
    SEARCH_BEAT_MS = 50, /* While no broker has answered. */
    /* After three missed beats, within these bounds, the next address is tried. */
    MIN_SILENCE_MS = 1000,
    MAX_SILENCE_MS = 3000,
    MAX_BEAT_MS = 1000,
    /* Between statuses, so that one covers many rollouts of a busy worker. */
    NEWS_MS = 2,
    BUSY_NEWS_MS = 16,
    BUSY_TASKS = 64,
    REPORT_MS = 900, /* Under a beat, so that an idle worker reports with each. */
};

struct worker {
    const struct worker_options *options;
    char name[128];
    struct zsock *socket;
    const char *const *broker;
    struct timer *beat, *report, *deadline;
    uint64_t beat_ms, silence_limit_ms, next_report_ms, next_news_ms;
    bool has_news;
    /* Counted in beats rather than by the clock, so that our own freeze is not blamed on others. */
    uint64_t silent_ms, connection_silent_ms;
    bool has_heard, must_reconcile;
    bool welcomed, warned_of_silence, draining;
    struct session *session, *winding_down;
    uint64_t session_id;
    bool session_over; /* It is freed on the next turn, outside its own callbacks. */
    struct error fatal;
    bool done;
    int status;
};

static void send_message(struct worker *w, struct wire_message message)
{
    struct buf frame = {0};
    wire_encode(&frame, &message);
    zsock_send(w->socket, span_of(""), buf_span(&frame));
    buf_free(&frame);
}

static void finish(struct worker *w, int status)
{
    if (!w->done)
        w->status = status;
    w->done = true;
}

static void drop_session(struct worker *w)
{
    if (w->session) {
        session_free(w->winding_down);
        w->winding_down = session_wind_down(w->session);
    }
    w->session = NULL;
    w->session_id = 0;
    w->session_over = false;
    w->fatal.kind = ERROR_NONE;
}

static void send_status(void *arg)
{
    struct worker *w = arg;
    uint64_t now_ms = clock_ms();
    timer_stop(w->report);
    w->has_news = false;
    bool is_busy = w->session && session_task_count(w->session) >= BUSY_TASKS;
    w->next_news_ms = now_ms + (is_busy ? BUSY_NEWS_MS : NEWS_MS);
    if (w->session_over)
        drop_session(w);
    w->winding_down = session_wind_down(w->winding_down);
    struct wire_message status = {.type = WIRE_STATUS};
    if (w->session && w->welcomed)
        session_status(w->session, &status);
    if (w->draining || w->fatal.kind)
        status.credit = 0;
    /* Repeated with every status, in case the broker was away. */
    if (w->fatal.kind)
        send_message(w, (struct wire_message){.type = WIRE_FATAL, .text = span_of(w->fatal.text)});
    struct report report = {0};
    if (now_ms >= w->next_report_ms && session_upstreams(w->session)) {
        w->next_report_ms = now_ms + REPORT_MS;
        report_write(&report, session_upstreams(w->session));
    }
    status.report = buf_span(&report.endpoints);
    status.set_aside = buf_span(&report.set_aside);
    status.replies = buf_span(&report.replies);
    send_message(w, status);
    report_free(&report);
    if (w->draining && (!w->session || !session_task_count(w->session)))
        finish(w, 0);
}

static void on_news(void *arg)
{
    struct worker *w = arg;
    if (w->done || w->has_news)
        return;
    uint64_t now_ms = clock_ms();
    w->has_news = true;
    timer_start(w->report, w->next_news_ms > now_ms ? w->next_news_ms - now_ms : 0, 0);
}

static void on_health_change(void *arg)
{
    struct worker *w = arg;
    w->next_report_ms = 0;
    on_news(w);
}

static void on_fatal(void *arg, const char *reason)
{
    struct worker *w = arg;
    if (!w->fatal.kind)
        error_set(&w->fatal, ERROR_FAILED, "%s", reason);
    on_news(w);
}

static void on_broken(void *arg, const struct error *err)
{
    struct worker *w = arg;
    if (!w->done)
        finish(w, log_failure(err));
}

static void on_over(void *arg, bool failed, const char *reason)
{
    struct worker *w = arg;
    bool news =
        !w->done && !w->options->quiet && (!w->options->stay || (w->session && !w->session_over));
    if (news && failed)
        log_error("the run has failed: %s", reason);
    else if (news)
        log_info("the run is complete");
    if (!w->options->stay)
        finish(w, failed ? ERROR_FAILED : 0);
    w->session_over = w->session != NULL;
    w->welcomed = false;
    send_message(w, (struct wire_message){.type = WIRE_BYE});
}

/* The last connection may have led to a primary that was since deposed. What was committed there
 * is still open for the broker, which learns that we no longer hold it from a new connection. */
static void on_redis_back(void *arg)
{
    struct worker *w = arg;
    w->must_reconcile = true;
}

static void say_hello(struct worker *w)
{
    struct buf seqs = {0};
    if (w->session)
        session_list_tasks(w->session, &seqs);
    w->welcomed = false;
    /* A broker that was away has closed the run if that was still needed. */
    w->fatal.kind = ERROR_NONE;
    send_message(w, (struct wire_message){.type = WIRE_HELLO,
                                          .name = span_of(w->name),
                                          .session = w->session_id,
                                          .seqs = buf_span(&seqs)});
    buf_free(&seqs);
}

static void open_session(struct worker *w, const struct wire_message *welcome)
{
    drop_session(w);
    char *run = span_dup(welcome->name), *redis_url = span_dup(welcome->text);
    struct session_options options = {
        .run = run,
        .run_id = welcome->run_id,
        .redis_url = w->options->redis_url ? w->options->redis_url : redis_url,
        .allowed = w->options->allowed,
        .credit = w->options->credit,
        .capacity = w->options->capacity,
        .caps_episodes = w->options->caps_episodes,
        .max_held_bytes = w->options->max_held_bytes,
        .on_news = on_news,
        .on_health_change = on_health_change,
        .on_fatal = on_fatal,
        .on_broken = on_broken,
        .on_over = on_over,
        .on_redis_back = on_redis_back,
        .arg = w,
    };
    struct error err;
    if (settings_check_name(run, &err))
        w->session = session_new(&options, &err);
    if (w->session)
        log_info("joined the run \"%s\" as %s", run, w->name);
    else
        on_broken(w, &err);
    w->session_id = welcome->session;
    free(run);
    free(redis_url);
}

static void take_welcome(struct worker *w, const struct wire_message *welcome)
{
    if (!w->session || w->session_over || welcome->session != w->session_id)
        open_session(w, welcome);
    w->beat_ms =
        welcome->beat_ms && welcome->beat_ms < MAX_BEAT_MS ? welcome->beat_ms : MAX_BEAT_MS;
    w->silence_limit_ms = 3 * w->beat_ms > MIN_SILENCE_MS ? 3 * w->beat_ms : MIN_SILENCE_MS;
    timer_start(w->beat, w->beat_ms, w->beat_ms);
    w->welcomed = true;
    if (w->session)
        session_repeat_progress(w->session);
    on_health_change(w);
}

static void obey(struct worker *w, const struct wire_message *m)
{
    switch (m->type) {
    case WIRE_WHO:
        say_hello(w);
        break;
    case WIRE_WELCOME:
        take_welcome(w, m);
        break;
    case WIRE_POLICY:
        if (w->session)
            session_set_policy(w->session, m);
        break;
    case WIRE_TASK:
        if (w->session)
            session_add_task(w->session, m);
        break;
    case WIRE_REPLICAS:
        if (w->session)
            session_set_replicas(w->session, m->list);
        break;
    case WIRE_CANCEL:
        if (w->session)
            session_cancel(w->session, m->seq);
        break;
    case WIRE_END: {
        char *reason = span_dup(m->text);
        on_over(w, m->failed, reason);
        free(reason);
        break;
    }
    case WIRE_HELLO:
    case WIRE_STATUS:
    case WIRE_FATAL:
    case WIRE_BYE:
    case WIRE_TYPES:
        break;
    }
}

static void on_message(void *arg, struct span route, struct span body)
{
    (void)route;
    struct worker *w = arg;
    struct wire_message message;
    switch (wire_decode(&message, body)) {
    case WIRE_OK:
        if (w->warned_of_silence)
            log_info("the broker at %s answers", *w->broker);
        w->warned_of_silence = false;
        w->silent_ms = w->connection_silent_ms = 0;
        w->has_heard = true;
        obey(w, &message);
        break;
    case WIRE_MALFORMED:
        worker_metrics_add_malformed_message();
        log_warning("dropped a malformed message from the broker");
        break;
    case WIRE_OTHER_VERSION:
        log_error("the broker speaks another version of the protocol; use the same rollq release");
        finish(w, ERROR_FAILED);
        break;
    }
}

static void connect_to(struct worker *w, const char *const *broker)
{
    struct error err;
    struct zsock *socket = zsock_connect(*broker, w->options->keys, on_message, w, &err);
    if (!socket) {
        on_broken(w, &err);
        return;
    }
    zsock_free(w->socket);
    w->socket = socket;
    w->broker = broker;
    w->welcomed = false;
    w->must_reconcile = false;
    w->connection_silent_ms = 0;
}

static void handle_silence(struct worker *w)
{
    w->silent_ms += w->beat_ms;
    w->connection_silent_ms += w->beat_ms;
    if (!w->options->stay && w->silent_ms - w->beat_ms > w->options->patience_ms) {
        log_error("no broker has answered at %s for %" PRIu64 " s; check the address, and the "
                  "keys if it uses any",
                  *w->broker, w->silent_ms / 1000);
        finish(w, ERROR_FAILED);
        return;
    }
    if (w->connection_silent_ms < w->silence_limit_ms)
        return;
    if (!w->warned_of_silence && !w->options->quiet)
        log_warning("waiting for a broker at %s; if one is running, check the address and the keys",
                    *w->broker);
    w->warned_of_silence = true;
    if (w->session)
        session_check_run(w->session);
    connect_to(w, w->broker[1] ? w->broker + 1 : w->options->brokers);
}

static void on_beat(void *arg)
{
    struct worker *w = arg;
    handle_silence(w);
    if (w->must_reconcile)
        connect_to(w, w->broker);
    send_status(w);
}

static void on_grace_over(void *arg)
{
    finish(arg, 0);
}

/* The first signal begins the grace, and a second ends it. */
static void on_stop_signal(void *arg, int signal)
{
    (void)signal;
    struct worker *w = arg;
    uint64_t grace_ms = w->draining ? 0 : w->options->grace_ms;
    if (grace_ms && w->session && session_task_count(w->session))
        log_info("draining %zu tasks, for up to %g s", session_task_count(w->session),
                 (double)grace_ms / 1000);
    w->draining = true;
    timer_start(w->deadline, grace_ms, 0);
    on_news(w);
}

static void write_metrics(void *arg, struct buf *out)
{
    const struct worker *w = arg;
    worker_metrics_write(out, session_upstreams(w->session));
}

static const char *unreadiness(void *arg)
{
    const struct worker *w = arg;
    if (w->draining)
        return "draining";
    return w->has_heard && !w->warned_of_silence ? NULL : "waiting for a broker";
}

int worker_serve(const struct worker_options *options)
{
    struct worker w = {
        .options = options, .beat_ms = SEARCH_BEAT_MS, .silence_limit_ms = MAX_SILENCE_MS};
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    /* Containers can share both host name and process id. */
    snprintf(w.name, sizeof w.name, "%s/%d/%06x", host, getpid(), (unsigned)(rng_entropy() >> 40));
    w.beat = timer_new(on_beat, &w);
    w.report = timer_new(send_status, &w);
    w.deadline = timer_new(on_grace_over, &w);
    struct stop_signals *signals = stop_signals_new(on_stop_signal, &w);
    connect_to(&w, options->brokers);
    timer_start(w.beat, SEARCH_BEAT_MS, SEARCH_BEAT_MS);

    if (options->exporter) {
        exporter_set_source(options->exporter,
                            &(struct exporter_source){write_metrics, unreadiness, NULL, &w});
        log_info("metrics are at %s/metrics", exporter_url(options->exporter));
    }

    loop_run_until(&w.done);

    if (options->exporter)
        exporter_set_source(options->exporter, NULL);
    if (w.draining && w.session && session_task_count(w.session))
        log_info("handing back %zu tasks", session_task_count(w.session));
    drop_session(&w);
    if (w.socket)
        send_message(&w, (struct wire_message){.type = WIRE_BYE});
    zsock_free(w.socket);
    timer_stop(w.beat);
    timer_stop(w.report);
    while ((w.winding_down = session_wind_down(w.winding_down)))
        loop_run_once();
    stop_signals_free(signals);
    timer_free(w.beat);
    timer_free(w.report);
    timer_free(w.deadline);
    return w.status;
}
