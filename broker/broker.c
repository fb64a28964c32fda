#include "broker/broker.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/rng.h"
#include "base/text.h"
#include "broker/crew.h"
#include "broker/monitor/monitor.h"
#include "broker/progress.h"
#include "broker/snapshot.h"

enum {
    TICK_MS = 20, /* Also how soon a trainer's announcement is noticed. */
    CLAIM_RETRY_MS = 200,
    BEATS_PER_LEASE = 8,
    MAX_BEAT_MS = 1000,
    ENTRIES_PER_POLL = 1024,
    FAREWELL_MS = 2000,
};

enum phase {
    UNCLAIMED,
    LOADED, /* The scheduler is built, but the policy is not known yet. */
    SERVING,
    ENDED,
};

struct broker {
    const struct broker_options *options;
    const struct settings *settings;
    struct redis *redis;
    char token[17];
    enum phase phase;
    size_t calls_pending; /* A claim waits for earlier replies, so none is ever stale. */
    bool asked_before, standing_by, polling, poll_again;
    uint64_t next_claim_ms, next_beat_ms, redis_heard_ms, ended_ms;

    struct snapshot seen; /* Kept up to date, to notice if Redis forgets. */
    struct scheduler *scheduler;
    struct crew *crew;
    struct progress progress;
    struct monitor *monitor;
    struct resp_command admissions;
    struct scheduler_view view; /* The latest. */

    bool done, quiet;
    enum broker_result result;
    struct error *err;
    struct error redis_trouble;
};

static void finish(struct broker *b, enum broker_result result)
{
    if (!b->done)
        b->result = result;
    b->done = true;
}

static void forget_run(struct broker *b)
{
    if (b->crew)
        crew_attach(b->crew, NULL);
    scheduler_free(b->scheduler);
    b->scheduler = NULL;
    b->phase = UNCLAIMED;
}

static struct resp_command operation(const struct broker *b, const char *name)
{
    struct resp_command command = store_script(b->redis, STORE_BROKER, b->settings->name);
    resp_add_all(&command, (const char *[]){name, b->token, NULL});
    resp_add_int(&command, b->seen.generation);
    return command;
}

static void call(struct broker *b, struct resp_command *command, redis_reply_fn on_reply)
{
    b->calls_pending++;
    redis_send_take(b->redis, command, on_reply, b);
}

static void note_redis_trouble(struct broker *b, const redisReply *reply)
{
    bool is_news = !b->redis_trouble.kind;
    if (reply)
        error_set(&b->redis_trouble, ERROR_FAILED, "Redis says: %s", resp_text(reply));
    else
        b->redis_trouble = *redis_problem(b->redis);
    if (is_news && !b->done)
        log_warning("%s", b->redis_trouble.text);
}

/* Every reply passes through here. Returns whether it is one to act on. */
static bool accept_reply(struct broker *b, const redisReply *reply)
{
    b->quiet = --b->calls_pending == 0;
    bool answered = reply && !resp_is_error(reply);
    if (answered) {
        b->redis_heard_ms = clock_ms();
        b->redis_trouble.kind = ERROR_NONE;
    } else {
        note_redis_trouble(b, reply);
    }
    bool still_ours = answered && reply->type != REDIS_REPLY_NIL;
    if (!still_ours)
        forget_run(b);
    return still_ours && !b->done;
}

static void on_acknowledged(void *arg, const redisReply *reply)
{
    accept_reply(arg, reply);
}

/* What the scheduler asks for */

static void queue_admission(void *arg, uint64_t seq, const struct task_info *task, uint64_t earlier)
{
    struct broker *b = arg;
    resp_add_int(&b->admissions, (int64_t)seq);
    task_info_add(&b->admissions, task);
    resp_add_int(&b->admissions, (int64_t)earlier);
}

static void withdraw(void *arg, uint64_t seq, enum ending ending, const char *reason)
{
    struct broker *b = arg;
    struct resp_command command = operation(b, "withdraw");
    resp_add_int(&command, (int64_t)seq);
    resp_add_all(&command, (const char *[]){ending_name(ending), reason, NULL});
    call(b, &command, on_acknowledged);
}

static void cancel(void *arg, struct member *worker, uint64_t seq)
{
    struct broker *b = arg;
    crew_send(b->crew, worker, &(struct wire_message){.type = WIRE_CANCEL, .seq = seq});
}

static void dismiss(void *arg, struct member *worker, bool lost)
{
    struct broker *b = arg;
    if (lost)
        log_warning("the worker %s fell silent; its tasks go to the others", worker->name);
    crew_forget(b->crew, worker);
}

static void close_run(void *arg, const char *failure)
{
    struct broker *b = arg;
    struct resp_command command = operation(b, "close");
    resp_add_text(&command, failure ? "failed" : "complete");
    resp_add_text(&command, failure ? failure : "");
    call(b, &command, on_acknowledged);
}

/* The reply is the seq after the last one admitted, or 0 if the run has ended. */
static void on_admitted(void *arg, const redisReply *reply)
{
    struct broker *b = arg;
    if (!accept_reply(b, reply) || b->phase != SERVING)
        return;
    for (uint64_t end = (uint64_t)resp_int(reply, 0); b->seen.next_seq < end; b->seen.next_seq++) {
        struct task_info task;
        struct member *worker = scheduler_holder(b->scheduler, b->seen.next_seq, &task);
        if (worker)
            crew_send(b->crew, worker,
                      &(struct wire_message){.type = WIRE_TASK,
                                             .seq = b->seen.next_seq,
                                             .source = task.source,
                                             .example = task.example});
    }
}

static void dispatch(struct broker *b)
{
    scheduler_dispatch(b->scheduler, ENTRIES_PER_POLL);
    if (!b->admissions.count)
        return;
    const struct run_position *position = scheduler_position(b->scheduler);
    struct resp_command command = operation(b, "admit");
    resp_add_int(&command, (int64_t)position->next_seq);
    cursor_add(&command, &position->cursor, b->settings);
    resp_add_command(&command, &b->admissions);
    buf_truncate(&b->admissions.arguments, 0);
    b->admissions.count = 0;
    call(b, &command, on_admitted);
}

/* Following the run */

static void end_service(struct broker *b, bool failed, const char *reason)
{
    crew_end(b->crew, failed, reason);
    b->view = (struct scheduler_view){.delivered = scheduler_position(b->scheduler)->delivered};
    scheduler_free(b->scheduler);
    b->scheduler = NULL;
    b->phase = ENDED;
    b->ended_ms = clock_ms();
    b->result = failed ? BROKER_RUN_FAILED : BROKER_COMPLETE;
    error_set(b->err, ERROR_FAILED, "the run has failed: %s", reason);
    log_progress_end();
    if (b->options->stay)
        log_write(failed ? LOG_ERROR : LOG_INFO, "%s; staying until stopped",
                  failed ? b->err->text : "the run is complete");
}

static void take_entries(struct broker *b, const redisReply *entries)
{
    for (size_t i = 0; i < resp_count(entries); i++) {
        struct ledger_entry entry;
        if (ledger_entry_parse(&entry, resp_at(entries, i)) && b->scheduler) {
            scheduler_take_entry(b->scheduler, &entry);
            progress_take_entry(&b->progress, &entry, b->redis_heard_ms);
            monitor_take_entry(b->monitor, &entry);
        }
        text_copy_printable(b->seen.ledger_id, sizeof b->seen.ledger_id, span_of(entry.id));
        b->seen.ledger_length++;
    }
}

static void poll_run(void *arg);

static void on_polled(void *arg, const redisReply *reply)
{
    enum { STATE, REASON, VERSION, MODEL, ENTRIES };
    struct broker *b = arg;
    b->polling = false;
    if (!accept_reply(b, reply) || b->phase == UNCLAIMED)
        return;
    take_entries(b, resp_at(reply, ENTRIES));
    struct span state = resp_span(resp_at(reply, STATE));
    if (b->phase != ENDED && !span_is(state, "running"))
        end_service(b, !span_is(state, "complete"), resp_text(resp_at(reply, REASON)));
    int64_t version = resp_int(resp_at(reply, VERSION), -1);
    b->view.version = b->seen.version = version;
    if (b->phase == ENDED)
        return;

    crew_set_policy(b->crew, b->seen.generation, version, resp_span(resp_at(reply, MODEL)));
    scheduler_set_version(b->scheduler, version);
    if (b->phase == LOADED)
        crew_attach(b->crew, b->scheduler);
    b->phase = SERVING;
    dispatch(b);
    if (b->poll_again || resp_count(resp_at(reply, ENTRIES)) == ENTRIES_PER_POLL)
        poll_run(b);
}

/* A standby takes over when half a lease passes without a poll. */
static void add_lock_time(struct resp_command *command, const struct broker *b)
{
    resp_add_int(command, (int64_t)b->settings->lease_ms / 2);
}

static void poll_run(void *arg)
{
    struct broker *b = arg;
    b->poll_again = b->polling;
    if (b->polling || b->done)
        return;
    struct resp_command command = operation(b, "poll");
    add_lock_time(&command, b);
    resp_add_text(&command, b->seen.ledger_id);
    resp_add_int(&command, ENTRIES_PER_POLL);
    b->polling = true;
    call(b, &command, on_polled);
}

/* Claiming the run */

static uint64_t beat_ms(const struct broker *b)
{
    uint64_t ms = b->settings->lease_ms / BEATS_PER_LEASE;
    return ms < MAX_BEAT_MS ? ms : MAX_BEAT_MS;
}

static bool open_crew(struct broker *b)
{
    const struct broker_options *options = b->options;
    b->crew =
        crew_open(&(struct crew_options){.address = options->address,
                                         .keys = options->keys,
                                         .welcome = {.type = WIRE_WELCOME,
                                                     .name = span_of(b->settings->name),
                                                     .session = b->seen.session,
                                                     .text = span_of(redis_location(b->redis)),
                                                     .beat_ms = beat_ms(b)},
                                         .on_news = poll_run,
                                         .arg = b},
                  b->err);
    if (!b->crew)
        return false;
    b->progress.address = crew_address(b->crew);
    if (!options->quiet_address)
        log_info("serving the run \"%s\" at %s", b->settings->name, crew_address(b->crew));
    return true;
}

static void stand_by(struct broker *b)
{
    if (!b->standing_by)
        log_info("another broker holds the run \"%s\"; standing by to take over",
                 b->settings->name);
    b->standing_by = true;
    crew_free(b->crew);
    b->crew = NULL;
}

static void compare_with_memory(struct broker *b, const struct snapshot *found)
{
    int64_t lost = snapshot_shortfall(found, &b->seen);
    if (found->generation > b->seen.generation && b->seen.session)
        log_info("the run was rewound to step %" PRId64, found->restart_step);
    b->seen = *found;
    if (!lost)
        return;
    log_error("Redis came back without writes that it had acknowledged (at least %" PRId64
              "). The run goes "
              "on from what is left, but a step that the trainer has read may be filled again. "
              "`appendfsync always` prevents this on one server",
              lost);
    struct resp_command command = operation(b, "report_loss");
    resp_add_int(&command, lost);
    call(b, &command, on_acknowledged);
}

static void on_claimed(void *arg, const redisReply *reply)
{
    struct broker *b = arg;
    if (!accept_reply(b, reply))
        return;
    if (span_is(resp_span(reply), "taken")) {
        stand_by(b);
        return;
    }
    struct snapshot found = snapshot_read(reply);
    if (!resp_count(reply) || (b->seen.session && found.session != b->seen.session)) {
        error_set(b->err, ERROR_FAILED,
                  "the run \"%s\" is gone from Redis, which has lost what it acknowledged; turn on "
                  "`appendonly yes`, and start the run again",
                  b->settings->name);
        finish(b, BROKER_BROKEN);
        return;
    }
    compare_with_memory(b, &found);
    b->standing_by = false;
    b->phase = LOADED;
    struct scheduler_effects effects = {queue_admission, withdraw, cancel, dismiss, close_run, b};
    b->scheduler = snapshot_restore(reply, b->settings, &effects, clock_ms());
    if (b->crew || open_crew(b))
        poll_run(b);
    else
        finish(b, BROKER_BROKEN);
}

static void on_last_entry(void *arg, const redisReply *reply)
{
    struct broker *b = arg;
    b->quiet = --b->calls_pending == 0;
    b->seen.ledger_id_lost = reply && !resp_is_error(reply) && !resp_count(reply);
}

static void claim(struct broker *b)
{
    /* Workers may already have made up the ledger's length with results that they held. */
    if (b->seen.ledger_length) {
        struct resp_command lookup = RESP("XRANGE", store_key(b->settings->name, "ledger").text,
                                          b->seen.ledger_id, b->seen.ledger_id);
        call(b, &lookup, on_last_entry);
    }
    struct resp_command command = operation(b, "claim");
    add_lock_time(&command, b);
    /* Starting a broker is how a user resumes a run that has ended. Taking over is not. */
    resp_add_int(&command, !b->asked_before);
    store_add_tuning(&command, b->settings);
    b->asked_before = true;
    call(b, &command, on_claimed);
}

static void seek_run(struct broker *b, uint64_t now_ms)
{
    if (redis_ready(b->redis) && !b->calls_pending && now_ms >= b->next_claim_ms) {
        b->next_claim_ms = now_ms + CLAIM_RETRY_MS;
        claim(b);
    }
    if (!b->redis_trouble.kind)
        return;
    b->view.wait = WAIT_REDIS;
    b->view.trouble = b->redis_trouble.text;
    progress_show(&b->progress, &b->view, now_ms);
    if (now_ms - b->redis_heard_ms > b->settings->outage_ms) {
        error_set(b->err, ERROR_FAILED, "giving up after %g s (outage_seconds under [broker]): %s",
                  (double)b->settings->outage_ms / 1000, b->redis_trouble.text);
        finish(b, BROKER_BROKEN);
    }
}

static void on_tick(void *arg)
{
    struct broker *b = arg;
    uint64_t now_ms = clock_ms();
    switch (b->phase) {
    case UNCLAIMED:
        seek_run(b, now_ms);
        return;
    case LOADED:
        return;
    case SERVING:
        scheduler_tick(b->scheduler, now_ms);
        b->view = scheduler_view(b->scheduler);
        progress_show(&b->progress, &b->view, now_ms);
        if (now_ms >= b->next_beat_ms) {
            b->next_beat_ms = now_ms + beat_ms(b);
            crew_beat(b->crew);
        }
        break;
    case ENDED:
        if (!b->options->stay && (!crew_size(b->crew) || now_ms - b->ended_ms > FAREWELL_MS))
            finish(b, b->result);
        break;
    }
    poll_run(b);
}

static void on_redis_change(void *arg)
{
    struct broker *b = arg;
    if (redis_ready(b->redis))
        return;
    note_redis_trouble(b, NULL);
    forget_run(b);
}

static void on_stop_signal(void *arg, int signal)
{
    (void)signal;
    struct broker *b = arg;
    finish(b, b->phase == ENDED ? b->result : BROKER_STOPPED);
}

static struct sight look(void *arg)
{
    const struct broker *b = arg;
    struct sight sight = {.role = b->standing_by ? ROLE_STANDBY : ROLE_STARTING, .crew = b->crew};
    if (b->crew) {
        sight.role = b->phase == ENDED ? ROLE_ENDED : ROLE_SERVING;
        sight.view = b->scheduler ? scheduler_view(b->scheduler) : b->view;
        sight.rate = progress_rate(&b->progress, sight.view.delivered, clock_ms());
    }
    /* The words in an old view may belong to a worker that has gone. */
    if (!b->scheduler) {
        sight.view.wait = b->redis_trouble.kind ? WAIT_REDIS : WAIT_NOTHING;
        sight.view.trouble = b->redis_trouble.kind ? b->redis_trouble.text : "";
    }
    return sight;
}

enum broker_result broker_serve(const struct broker_options *options, struct error *err)
{
    struct broker b = {
        .options = options,
        .settings = options->settings,
        .redis = options->redis,
        .redis_heard_ms = clock_ms(),
        .progress = {.settings = options->settings,
                     .redis_location = redis_location(options->redis)},
        .err = err,
    };
    snprintf(b.token, sizeof b.token, "%016" PRIx64, rng_entropy());
    redis_watch(b.redis, on_redis_change, &b);
    struct stop_signals *signals = stop_signals_new(on_stop_signal, &b);
    struct timer *tick = timer_new(on_tick, &b);
    timer_start(tick, 0, TICK_MS);
    b.monitor = monitor_new(
        &(struct monitor_options){options->exporter, b.settings, options->redis_url, look, &b});

    loop_run_until(&b.done);

    timer_free(tick);
    stop_signals_free(signals);
    log_progress_end();
    if (b.crew && crew_malformed(b.crew))
        log_warning("dropped %" PRIu64 " malformed messages in all", crew_malformed(b.crew));
    if (b.phase != UNCLAIMED) {
        struct resp_command command = operation(&b, "release");
        call(&b, &command, on_acknowledged);
    }
    forget_run(&b);
    crew_free(b.crew);
    b.crew = NULL;
    b.quiet = !b.calls_pending;
    loop_run_until(&b.quiet);
    monitor_free(b.monitor);
    redis_watch(b.redis, NULL, NULL);
    buf_free(&b.admissions.arguments);
    return b.result;
}
