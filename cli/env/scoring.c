#include "cli/env/scoring.h"

#include <uv.h>

#include "base/rng.h"
#include "worker/model/verdict.h"

enum { MAX_TRIES = 4 };

struct scoring {
    struct env *env;
    const json_t *example;
    const struct transcript *completion;
    struct env_exchange exchange;
    struct score *score;
    struct error *err;
    enum env_status status;
    unsigned failures; /* Of the current request. */
    uint64_t pause_ms;
};

static void advance(struct scoring *s, const struct http_reply *reply)
{
    s->failures = 0;
    s->exchange.reply = reply;
    s->status = env_score(s->env, s->example, s->completion, &s->exchange, s->score, s->err);
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    struct scoring *s = arg;
    const struct http_request *request = &s->exchange.request;
    struct error why;
    if (verdict_of(reply, request->headers, &why) != VERDICT_TRANSIENT) {
        advance(s, reply);
    } else if (++s->failures < MAX_TRIES) {
        s->pause_ms = verdict_backoff_ms(s->failures, rng_entropy(), reply);
    } else {
        s->status = ENV_FAILED;
        error_set(s->err, ERROR_FAILED, "the scorer at %s failed %d times: %s", request->url,
                  MAX_TRIES, why.text);
    }
}

bool score_and_wait(struct env *env, const json_t *example, const struct transcript *completion,
                    struct score *score, struct error *err)
{
    struct scoring s = {
        .env = env, .example = example, .completion = completion, .score = score, .err = err};
    advance(&s, NULL);
    while (s.status == ENV_CALL) {
        if (s.failures)
            uv_sleep((unsigned)s.pause_ms);
        http_send_and_wait(NULL, &s.exchange.request, on_reply, &s);
    }
    env_exchange_reset(&s.exchange);
    return s.status == ENV_DONE;
}
