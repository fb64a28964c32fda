#include "proto/store/owner.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/rng.h"
#include "base/sha256.h"
#include "base/text.h"
#include "proto/store/calls.h"
#include "proto/store/fold.h"

enum { REFUSALS_APART_MS = 10000, RENEWALS_PER_LEASE = 16 };

/* The start of a call to broker.lua; add its arguments. */
static struct resp_command operation(const struct owner *o, const char *name)
{
    struct resp_command command = store_script(o->redis, STORE_BROKER, o->settings->name);
    resp_add_all(&command, (const char *[]){name, o->token, NULL});
    resp_add_int(&command, o->generation);
    return command;
}

static void add_lock_time(struct resp_command *command, struct owner *o)
{
    resp_add_int(command, (int64_t)o->settings->lease_ms / 2);
    o->renewed_ms = clock_ms();
}

static bool needs_confirming(const struct owner *o)
{
    return o->settings->wait_replicas || o->settings->wait_aof;
}

static void call(struct owner *o, struct resp_command command, redis_reply_fn on_reply)
{
    o->calls_pending++;
    o->quiet = false;
    redis_send_take(o->redis, &command, on_reply, o);
}

static void lose(struct owner *o)
{
    o->held = false;
    o->events.on_lost(o->events.arg);
}

static void take_trouble(struct owner *o, const char *refusal)
{
    bool is_news = !o->trouble.kind;
    if (refusal) {
        error_set(&o->trouble, ERROR_FAILED, "Redis says: %s", refusal);
        bool recurs = o->refusal.kind && clock_ms() - o->refused_ms < REFUSALS_APART_MS;
        is_news &= !recurs;
        o->refusing_ms = recurs ? o->refusing_ms + clock_ms() - o->refused_ms : 0;
        o->refused_ms = clock_ms();
        o->refusal = o->trouble;
    } else {
        o->trouble = *redis_problem(o->redis);
    }
    if (is_news)
        log_warning("%s", o->trouble.text);
    lose(o);
}

static void on_redis_change(void *arg)
{
    struct owner *o = arg;
    if (!redis_ready(o->redis))
        take_trouble(o, NULL);
}

/* Returns whether the reply is one to act on. The script's nil says that the run is not ours. */
static bool accept_reply(struct owner *o, const redisReply *reply)
{
    o->quiet = --o->calls_pending == 0;
    if (o->closing)
        return false;
    if (!reply || resp_is_error(reply)) {
        take_trouble(o, store_refusal(reply));
        return false;
    }
    o->heard_ms = clock_ms();
    o->trouble.kind = ERROR_NONE;
    if (reply->type == REDIS_REPLY_NIL)
        lose(o);
    return reply->type != REDIS_REPLY_NIL;
}

static void on_acknowledged(void *arg, const redisReply *reply)
{
    accept_reply(arg, reply);
}

static uint64_t session_of(const redisReply *run)
{
    struct sha256 *hash = sha256_new();
    sha256_add(hash, resp_span(resp_field(run, "id")));
    sha256_add(hash, resp_span(resp_field(run, "settings")));
    sha256_add(hash, resp_span(resp_field(run, "amendments")));
    char hex[SHA256_HEX_SIZE];
    sha256_finish(hash, hex);
    hex[2 * sizeof(uint64_t)] = '\0';
    return strtoull(hex, NULL, 16) | 1;
}

/* A lower bound on the writes that the owner remembers and `found` lacks. */
static int64_t shortfall(const struct owner *o, const struct run_state *found)
{
    int64_t admissions = (int64_t)(o->next_seq - found->header.next_seq);
    int64_t outcomes = o->ledger.at.count - found->ledger_length;
    if (o->last_entry_lost && o->ledger.at.count > found->header.ledger_cut && outcomes < 1)
        outcomes = 1;
    bool policy_lost = found->header.generation == o->generation
                           ? o->session && found->header.version < o->version
                           : found->header.generation < o->generation;
    return (admissions > 0 ? admissions : 0) + (outcomes > 0 ? outcomes : 0) + policy_lost;
}

static void take_run(struct owner *o, const redisReply *reply, struct claim_answer *answer)
{
    answer->state = run_state_parse(reply, o->settings);
    const struct run_header *header = &answer->state.header;
    answer->rewound = o->session && header->generation > o->generation;
    answer->lost_writes = shortfall(o, &answer->state);
    o->held = true;
    o->session = session_of(resp_at(reply, STATE_RUN));
    o->generation = header->generation;
    o->version = header->version;
    o->claimed = *header;
    o->next_seq = header->next_seq;
    o->last_entry_lost = false;
    o->ledger.at.count = answer->state.ledger_length;
    text_copy_printable(o->ledger.at.id, sizeof o->ledger.at.id,
                        resp_span(resp_at(reply, STATE_LEDGER_ID)));
    json_array_clear(o->set_aside);
    if (answer->lost_writes) {
        struct resp_command command = operation(o, "report_loss");
        resp_add_int(&command, answer->lost_writes);
        call(o, command, on_acknowledged);
    }
}

static void go_on_rewinding(struct owner *o);

static void on_rewind_reply(void *arg, const redisReply *reply)
{
    if (accept_reply(arg, reply) && resp_int(reply, 0) < 0)
        go_on_rewinding(arg);
}

/* Whoever began it may be gone. */
static void go_on_rewinding(struct owner *o)
{
    struct resp_command command = store_script(o->redis, STORE_REWIND, o->settings->name);
    resp_add_all(&command, (const char *[]){"0", o->settings->origin.run_id, "go on", NULL});
    call(o, command, on_rewind_reply);
}

static void on_claim_reply(void *arg, const redisReply *reply)
{
    struct owner *o = arg;
    if (!accept_reply(o, reply))
        return;
    if (span_is(resp_span(reply), "rewinding")) {
        go_on_rewinding(o);
        return;
    }
    struct claim_answer answer = {.verdict = CLAIM_WON};
    if (resp_count(reply))
        take_run(o, reply, &answer);
    else if (span_is(resp_span(reply), "amended"))
        answer.verdict = CLAIM_AMENDED;
    else
        answer.verdict = span_is(resp_span(reply), "taken") ? CLAIM_TAKEN : CLAIM_GONE;
    o->on_claimed(o->claim_arg, &answer);
    run_state_free(&answer.state);
}

static void on_last_entry(void *arg, const redisReply *reply)
{
    struct owner *o = arg;
    o->quiet = --o->calls_pending == 0;
    o->last_entry_lost = reply && !resp_is_error(reply) && !resp_count(reply);
}

bool owner_claim(struct owner *o, void (*on_claimed)(void *arg, struct claim_answer *answer),
                 void *arg)
{
    if (!redis_ready(o->redis) || o->calls_pending)
        return false;
    o->on_claimed = on_claimed;
    o->claim_arg = arg;
    /* Workers may already have made up the ledger's length with results that they held. */
    const char *last = o->ledger.at.id;
    if (o->ledger.at.count)
        call(o, RESP("XRANGE", store_key(o->settings->name, "ledger").text, last, last),
             on_last_entry);
    struct resp_command command = operation(o, "claim");
    add_lock_time(&command, o);
    /* Starting a broker is how a user resumes a run that has ended. Taking over is not. */
    resp_add_int(&command, !o->claimed_before);
    resp_add_text(&command, o->settings->origin.run_id);
    resp_add_int(&command, o->settings->origin.amendments);
    resp_add_int(&command, needs_confirming(o));
    store_add_tuning(&command, o->settings);
    o->claimed_before = true;
    call(o, command, on_claim_reply);
    return true;
}

static void on_poll_reply(void *arg, const redisReply *reply)
{
    enum { PHASE, REASON, VERSION, MODEL, ENTRIES, LABELLED, NEWS_ID, IS_MUTE, UNCONFIRMED_STEP };
    struct owner *o = arg;
    if (!accept_reply(o, reply) || !o->held)
        return;
    /* This poll was a write, so all that it saw was confirmed before its reply was passed on. */
    int64_t step = resp_int(resp_at(reply, UNCONFIRMED_STEP), 0);
    if (step) {
        struct resp_command command = operation(o, "confirm");
        resp_add_int(&command, step);
        call(o, command, on_acknowledged);
    }
    ledger_reader_take(&o->ledger, resp_at(reply, ENTRIES));
    o->version = resp_int(resp_at(reply, VERSION), -1);
    struct poll_answer answer = {
        .phase =
            (enum run_phase)store_choice(resp_at(reply, PHASE), RUN_PHASE_NAMES, RUN_FAILED + 1),
        .reason = resp_text(resp_at(reply, REASON)),
        .version = o->version,
        .model = resp_span(resp_at(reply, MODEL)),
        .is_labelled = resp_int(resp_at(reply, LABELLED), 0),
        .has_more = resp_count(resp_at(reply, ENTRIES)) == OWNER_ENTRIES_PER_POLL,
        .is_mute = resp_int(resp_at(reply, IS_MUTE), 1),
        .news_id = resp_text(resp_at(reply, NEWS_ID)),
        .ledger_id = stream_bookmark_id(&o->ledger.at),
    };
    o->events.on_polled(o->events.arg, &answer);
}

void owner_poll(struct owner *o)
{
    struct resp_command command = operation(o, "poll");
    /* Renewing the lock costs a write to disk, but a poll that is to be confirmed needs a write. */
    if (needs_confirming(o) ||
        clock_ms() - o->renewed_ms >= o->settings->lease_ms / RENEWALS_PER_LEASE)
        add_lock_time(&command, o);
    else
        resp_add_int(&command, 0);
    resp_add_text(&command, stream_bookmark_id(&o->ledger.at));
    resp_add_int(&command, OWNER_ENTRIES_PER_POLL);
    call(o, command, on_poll_reply);
}

void owner_queue_task(struct owner *o, uint64_t seq, const struct task_info *task, uint64_t earlier)
{
    resp_add_int(&o->admissions, (int64_t)seq);
    task_info_add(&o->admissions, task);
    resp_add_int(&o->admissions, (int64_t)earlier);
}

/* The reply is the seq after the last one admitted, or 0 if the run has ended. */
static void on_admit_reply(void *arg, const redisReply *reply)
{
    struct owner *o = arg;
    if (!accept_reply(o, reply) || !o->held)
        return;
    for (uint64_t end = (uint64_t)resp_int(reply, 0); o->next_seq < end; o->next_seq++)
        o->events.on_admitted(o->events.arg, o->next_seq);
}

void owner_admit(struct owner *o, uint64_t next_seq, const struct cursor *cursor)
{
    if (!o->admissions.count)
        return;
    struct resp_command command = operation(o, "admit");
    resp_add_int(&command, (int64_t)next_seq);
    json_t *fields = cursor_fields(cursor, o->settings, false), *value;
    resp_add_int(&command, (int64_t)json_object_size(fields));
    const char *name;
    json_object_foreach (fields, name, value) {
        resp_add_text(&command, name);
        resp_add_int(&command, json_integer_value(value));
    }
    json_decref(fields);
    resp_add_command(&command, &o->admissions);
    buf_truncate(&o->admissions.arguments, 0);
    o->admissions.count = 0;
    call(o, command, on_admit_reply);
}

void owner_withdraw(struct owner *o, uint64_t seq, enum ending ending, const char *reason)
{
    struct resp_command command = operation(o, "withdraw");
    resp_add_int(&command, (int64_t)seq);
    resp_add_all(&command, (const char *[]){ending_name(ending), reason, NULL});
    call(o, command, on_acknowledged);
}

void owner_set_scores(struct owner *o, size_t source, const float *scores)
{
    struct resp_command command = operation(o, "set_scores");
    resp_add_int(&command, (int64_t)source);
    resp_add(&command, (struct span){(const char *)scores,
                                     o->settings->sources[source].example_count * sizeof *scores});
    call(o, command, on_acknowledged);
}

void owner_end_run(struct owner *o, const char *failure)
{
    struct resp_command command = operation(o, "close");
    resp_add_text(&command, RUN_PHASE_NAMES[failure ? RUN_FAILED : RUN_COMPLETE]);
    resp_add_text(&command, failure ? failure : "");
    call(o, command, on_acknowledged);
}

void owner_set_aside(struct owner *o, const json_t *list)
{
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(list) && i < OWNER_MAX_SET_ASIDE; i++)
        json_array_append_new(kept, json_deep_copy(json_array_get(list, i)));
    if (!json_equal(kept, o->set_aside)) {
        struct buf text = {0};
        json_write(&text, kept);
        struct resp_command command = operation(o, "set_aside");
        resp_add(&command, buf_span(&text));
        buf_free(&text);
        call(o, command, on_acknowledged);
    }
    json_decref(o->set_aside);
    o->set_aside = kept;
}

static void on_series_reply(void *arg, const redisReply *reply)
{
    struct owner *o = arg;
    if (!accept_reply(o, reply) || !o->held)
        return;
    if (o->series.rows)
        series_rows_fill(o->series.rows, reply);
    o->series.on_done(o->series.arg, o->series.has_more);
}

static void on_figures(void *arg, const redisReply *page)
{
    struct owner *o = arg;
    if (!accept_reply(o, page) || !o->held)
        return;
    struct resp_command command = operation(o, "fold");
    o->series.has_more = resp_count(page) == FOLD_PAGE;
    if (o->series.has_more)
        resp_add_text(&command, "");
    else
        resp_add_int(&command, o->series.full_step);
    fold_page(&command, page, (struct fold_history){o->generation, o->claimed.restart_step});
    call(o, command, on_series_reply);
}

void owner_fold(struct owner *o, int64_t full_step, void (*on_done)(void *arg, bool has_more),
                void *arg)
{
    o->series = (struct series_call){.full_step = full_step, .on_done = on_done, .arg = arg};
    struct resp_command command =
        RESP("XRANGE", store_key(o->settings->name, "figures").text, "-", "+", "COUNT");
    resp_add_int(&command, FOLD_PAGE);
    call(o, command, on_figures);
}

void owner_fetch_series(struct owner *o, struct series_rows *rows,
                        void (*on_done)(void *arg, bool has_more), void *arg)
{
    o->series = (struct series_call){.rows = rows, .on_done = on_done, .arg = arg};
    call(o, series_query(o->redis, o->settings->name, rows), on_series_reply);
}

void owner_open(struct owner *o, struct redis *redis, const struct settings *settings,
                const struct owner_events *events)
{
    *o = (struct owner){.redis = redis,
                        .settings = settings,
                        .heard_ms = clock_ms(),
                        .events = *events,
                        .quiet = true,
                        .ledger = {.on_entry = events->on_entry, .arg = events->arg},
                        .set_aside = json_array()};
    snprintf(o->token, sizeof o->token, "%016" PRIx64, rng_entropy());
    redis_watch(redis, on_redis_change, o);
}

void owner_close(struct owner *o)
{
    redis_watch(o->redis, NULL, NULL);
    o->closing = true;
    if (o->held)
        call(o, operation(o, "release"), on_acknowledged);
    loop_run_until(&o->quiet);
    buf_free(&o->admissions.arguments);
    json_decref(o->set_aside);
}
