#include "broker/process/broker.h"

#include "base/net/loop.h"
#include "broker/process/claim.h"

enum {
    TICK_MS = 20,    /* Also how soon an announcement by a plain HSET is noticed. */
    NEWS_MS = 4,     /* Outcomes and credit wait this long, so that one call serves several. */
    SETTLE_MS = 500, /* For the series, as it stops. */
};

struct broker {
    struct dispatcher dispatcher;
    struct claim claim;
    struct timer *tick;
    uint64_t stop_by_ms; /* After a signal. */
    bool has_news, done;
    enum broker_result result;
    struct error *err;
};

static void finish(struct broker *b)
{
    if (b->done)
        return;
    b->done = true;
    if (b->claim.failure.kind) {
        *b->err = b->claim.failure;
        b->result = BROKER_BROKEN;
    } else if (b->dispatcher.phase == DISPATCHER_ENDED) {
        *b->err = b->dispatcher.failure;
        b->result = b->err->kind ? BROKER_RUN_FAILED : BROKER_COMPLETE;
    } else {
        b->result = BROKER_STOPPED;
    }
}

static void on_news(void *arg)
{
    struct broker *b = arg;
    if (!b->has_news && !b->stop_by_ms)
        timer_start(b->tick, NEWS_MS, TICK_MS);
    b->has_news = true;
}

static void on_tick(void *arg)
{
    struct broker *b = arg;
    b->has_news = false;
    uint64_t now_ms = clock_ms();
    if (b->stop_by_ms) {
        if (now_ms >= b->stop_by_ms || dispatcher_settle(&b->dispatcher, now_ms))
            finish(b);
    } else if (!claim_tick(&b->claim, now_ms) || !dispatcher_tick(&b->dispatcher, now_ms)) {
        finish(b);
    }
}

static void on_stop_signal(void *arg, int signal)
{
    (void)signal;
    struct broker *b = arg;
    if (!b->stop_by_ms)
        b->stop_by_ms = clock_ms() + SETTLE_MS;
    dispatcher_begin_settling(&b->dispatcher);
    timer_start(b->tick, 0, NEWS_MS);
}

static struct broker_state read_state(void *dispatcher)
{
    return dispatcher_state(dispatcher);
}

enum broker_result broker_serve(const struct broker_options *options, struct error *err)
{
    struct broker b = {.claim.dispatcher = &b.dispatcher, .err = err};
    dispatcher_open(&b.dispatcher,
                    &(struct dispatcher_options){.settings = options->settings,
                                                 .redis = options->redis,
                                                 .redis_url = options->redis_url,
                                                 .pool = {.address = options->address,
                                                          .keys = options->keys,
                                                          .on_news = on_news,
                                                          .arg = &b},
                                                 .headers = options->headers,
                                                 .stay = options->stay,
                                                 .quiet_address = options->quiet_address});
    struct stop_signals *signals = stop_signals_new(on_stop_signal, &b);
    b.tick = timer_new(on_tick, &b);
    timer_start(b.tick, 0, TICK_MS);
    b.dispatcher.monitor = monitor_new(&(struct monitor_options){
        options->exporter, options->settings, options->redis_url, read_state, &b.dispatcher});

    loop_run_until(&b.done);

    timer_free(b.tick);
    stop_signals_free(signals);
    dispatcher_close(&b.dispatcher);
    monitor_free(b.dispatcher.monitor);
    dispatcher_free(&b.dispatcher);
    return b.result;
}
