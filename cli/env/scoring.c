#include "cli/env/scoring.h"

#include "base/loop.h"
#include "worker/verdict.h"

enum { MAX_TRIES = 4, FIRST_PAUSE_MS = 100, PAUSE_GROWTH = 3 };

struct scoring {
    struct env *env;
    const json_t *example;
    const struct transcript *completion;
    struct env_exchange exchange;
    struct score *score;
    struct error *err;
    enum env_status status;
    unsigned failures; /* Of the current request. */
};

static void advance(struct scoring *s, const struct http_reply *reply)
{
    s->failures = 0;
    s->exchange.reply = reply;
    s->status = env_score(s->env, s->example, s->completion, &s->exchange, s->score, s->err);
}

static bool is_worth_retrying(const struct http_reply *reply)
{
    if (!reply->status)
        return !reply->too_large && !reply->untrusted;
    return reply->status == 408 || reply->status == 429 || reply->status >= 500;
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    struct scoring *s = arg;
    if (!is_worth_retrying(reply)) {
        advance(s, reply);
        return;
    }
    if (++s->failures < MAX_TRIES)
        return;
    s->status = ENV_FAILED;
    verdict_of(reply, s->exchange.request.headers, s->err);
    error_add_context(s->err, "the scorer at %s failed %d times", s->exchange.request.url,
                      MAX_TRIES);
}

bool score_and_wait(struct env *env, const json_t *example, const struct transcript *completion,
                    struct score *score, struct error *err)
{
    struct scoring s = {
        .env = env, .example = example, .completion = completion, .score = score, .err = err};
    advance(&s, NULL);
    unsigned pause_ms = 0;
    while (s.status == ENV_CALL) {
        if (s.failures) {
            pause_ms = s.failures == 1 ? FIRST_PAUSE_MS : pause_ms * PAUSE_GROWTH;
            uv_sleep(pause_ms);
        }
        http_send_and_wait(NULL, &s.exchange.request, on_reply, &s);
    }
    env_exchange_reset(&s.exchange);
    return s.status == ENV_DONE;
}
