/* Carries out what the scheduler decides, and feeds it the ledger and the policy. */
#include "base/log.h"
#include "base/net/loop.h"
#include "base/text.h"
#include "broker/broker_parts.h"

enum { ENTRIES_PER_POLL = 1024 };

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
    struct resp_command command = broker_operation(b, "withdraw");
    resp_add_int(&command, (int64_t)seq);
    resp_add_all(&command, (const char *[]){ending_name(ending), reason, NULL});
    broker_call(b, &command, broker_on_acknowledged);
}

static void cancel(void *arg, struct member *worker, uint64_t seq)
{
    struct broker *b = arg;
    worker_pool_send(b->pool, worker, &(struct wire_message){.type = WIRE_CANCEL, .seq = seq});
}

static void dismiss(void *arg, struct member *worker, bool lost)
{
    struct broker *b = arg;
    if (lost)
        log_warning("the worker %s fell silent; its tasks go to the others", worker->name);
    worker_pool_forget(b->pool, worker);
}

static void close_run(void *arg, const char *failure)
{
    struct broker *b = arg;
    struct resp_command command = broker_operation(b, "close");
    resp_add_text(&command, failure ? "failed" : "complete");
    resp_add_text(&command, failure ? failure : "");
    broker_call(b, &command, broker_on_acknowledged);
}

struct scheduler_effects broker_effects(struct broker *b)
{
    return (struct scheduler_effects){queue_admission, withdraw, cancel, dismiss, close_run, b};
}

/* The reply is the seq after the last one admitted, or 0 if the run has ended. */
static void on_admitted(void *arg, const redisReply *reply)
{
    struct broker *b = arg;
    if (!broker_accept_reply(b, reply) || b->phase != SERVING)
        return;
    for (uint64_t end = (uint64_t)resp_int(reply, 0); b->seen.next_seq < end; b->seen.next_seq++) {
        struct task_info task;
        struct member *worker = scheduler_holder(b->scheduler, b->seen.next_seq, &task);
        if (worker)
            worker_pool_send(b->pool, worker,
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
    struct resp_command command = broker_operation(b, "admit");
    resp_add_int(&command, (int64_t)position->next_seq);
    cursor_add(&command, &position->cursor, b->settings);
    resp_add_command(&command, &b->admissions);
    buf_truncate(&b->admissions.arguments, 0);
    b->admissions.count = 0;
    broker_call(b, &command, on_admitted);
}

static void end_service(struct broker *b, bool failed, const char *reason)
{
    worker_pool_end(b->pool, failed, reason);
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

static void on_polled(void *arg, const redisReply *reply)
{
    enum { STATE, REASON, VERSION, MODEL, ENTRIES };
    struct broker *b = arg;
    b->polling = false;
    if (!broker_accept_reply(b, reply) || b->phase == UNCLAIMED)
        return;
    take_entries(b, resp_at(reply, ENTRIES));
    struct span state = resp_span(resp_at(reply, STATE));
    if (b->phase != ENDED && !span_is(state, "running"))
        end_service(b, !span_is(state, "complete"), resp_text(resp_at(reply, REASON)));
    int64_t version = resp_int(resp_at(reply, VERSION), -1);
    b->view.version = b->seen.version = version;
    if (b->phase == ENDED)
        return;

    worker_pool_set_policy(b->pool, b->seen.generation, version, resp_span(resp_at(reply, MODEL)));
    scheduler_set_version(b->scheduler, version);
    if (b->phase == LOADED)
        worker_pool_attach(b->pool, b->scheduler);
    b->phase = SERVING;
    dispatch(b);
    if (b->poll_again || resp_count(resp_at(reply, ENTRIES)) == ENTRIES_PER_POLL)
        broker_poll(b);
}

/* A standby takes over when half a lease passes without a poll. */
void broker_add_lock_time(struct resp_command *command, const struct broker *b)
{
    resp_add_int(command, (int64_t)b->settings->lease_ms / 2);
}

void broker_poll(struct broker *b)
{
    b->poll_again = b->polling;
    if (b->polling || b->done)
        return;
    struct resp_command command = broker_operation(b, "poll");
    broker_add_lock_time(&command, b);
    resp_add_text(&command, b->seen.ledger_id);
    resp_add_int(&command, ENTRIES_PER_POLL);
    b->polling = true;
    broker_call(b, &command, on_polled);
}
