#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/rng.h"
#include "broker/broker_parts.h"

enum {
    TICK_MS = 20, /* Also how soon a trainer's announcement is noticed. */
    NEWS_MS = 4,  /* A worker's news waits this long, so that one poll serves several. */
    FAREWELL_MS = 2000,
};

void broker_finish(struct broker *b, enum broker_result result)
{
    if (!b->done)
        b->result = result;
    b->done = true;
}

static void forget_run(struct broker *b)
{
    if (b->pool)
        worker_pool_attach(b->pool, NULL);
    scheduler_free(b->scheduler);
    b->scheduler = NULL;
    b->phase = UNCLAIMED;
}

struct resp_command broker_operation(const struct broker *b, const char *name)
{
    struct resp_command command = store_script(b->redis, STORE_BROKER, b->settings->name);
    resp_add_all(&command, (const char *[]){name, b->token, NULL});
    resp_add_int(&command, b->seen.generation);
    return command;
}

void broker_call(struct broker *b, struct resp_command *command, redis_reply_fn on_reply)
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

bool broker_accept_reply(struct broker *b, const redisReply *reply)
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

void broker_on_acknowledged(void *arg, const redisReply *reply)
{
    broker_accept_reply(arg, reply);
}

void broker_on_news(void *arg)
{
    struct broker *b = arg;
    if (!b->has_news)
        timer_start(b->tick, NEWS_MS, TICK_MS);
    b->has_news = true;
}

static void on_tick(void *arg)
{
    struct broker *b = arg;
    b->has_news = false;
    uint64_t now_ms = clock_ms();
    switch (b->phase) {
    case UNCLAIMED:
        broker_seek_run(b, now_ms);
        return;
    case LOADED:
        return;
    case SERVING:
        scheduler_tick(b->scheduler, now_ms);
        b->view = scheduler_view(b->scheduler);
        progress_show(&b->progress, &b->view, worker_pool_set_aside(b->pool), now_ms);
        if (now_ms >= b->next_beat_ms) {
            b->next_beat_ms = now_ms + broker_beat_ms(b);
            worker_pool_beat(b->pool);
        }
        break;
    case ENDED:
        if (!b->options->stay && (!worker_pool_size(b->pool) || now_ms - b->ended_ms > FAREWELL_MS))
            broker_finish(b, b->result);
        break;
    }
    broker_poll(b);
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
    broker_finish(b, b->phase == ENDED ? b->result : BROKER_STOPPED);
}

static struct broker_state read_state(void *arg)
{
    const struct broker *b = arg;
    struct broker_state state = {.role = b->standing_by ? ROLE_STANDBY : ROLE_STARTING,
                                 .pool = b->pool,
                                 .set_aside = worker_pool_set_aside(b->pool)};
    if (b->pool) {
        state.role = b->phase == ENDED ? ROLE_ENDED : ROLE_SERVING;
        state.view = b->scheduler ? scheduler_view(b->scheduler) : b->view;
        state.rate = progress_rate(&b->progress, state.view.delivered, clock_ms());
    }
    /* The words in an old view may belong to a worker that has gone. */
    if (!b->scheduler) {
        state.view.wait = b->redis_trouble.kind ? WAIT_REDIS : WAIT_NOTHING;
        state.view.trouble = b->redis_trouble.kind ? b->redis_trouble.text : "";
    }
    return state;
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
    b.tick = timer_new(on_tick, &b);
    timer_start(b.tick, 0, TICK_MS);
    b.monitor = monitor_new(&(struct monitor_options){options->exporter, b.settings,
                                                      options->redis_url, read_state, &b});

    loop_run_until(&b.done);

    timer_free(b.tick);
    stop_signals_free(signals);
    log_progress_end();
    if (b.pool && worker_pool_malformed(b.pool))
        log_warning("dropped %" PRIu64 " malformed messages in all", worker_pool_malformed(b.pool));
    if (b.phase != UNCLAIMED) {
        struct resp_command command = broker_operation(&b, "release");
        broker_call(&b, &command, broker_on_acknowledged);
    }
    forget_run(&b);
    worker_pool_free(b.pool);
    b.pool = NULL;
    b.quiet = !b.calls_pending;
    loop_run_until(&b.quiet);
    monitor_free(b.monitor);
    redis_watch(b.redis, NULL, NULL);
    buf_free(&b.admissions.arguments);
    return b.result;
}
