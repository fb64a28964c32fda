#include "cli/env_tools.h"

#include <errno.h>
#include <stdio.h>

#include "base/log.h"
#include "base/loop.h"
#include "worker/verdict.h"

enum { MAX_TRIES = 4, FIRST_PAUSE_MS = 100, PAUSE_GROWTH = 3 };

struct env *open_env_with_args(const char *id, const char *args, struct error *err)
{
    json_t *table = json_parse(span_of(args), err);
    if (!table) {
        error_add_context(err, "-a takes a JSON object, such as '{\"data\": \"sample\"}'");
        return NULL;
    }
    struct fields fields = fields_of_json(table, "args", err);
    struct env *env = env_open(id, &fields, ".");
    json_decref(table);
    return env;
}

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

int finish_command(struct error *err)
{
    log_progress_end();
    /* A reader that has seen enough, such as `head`, is no failure. */
    bool lost = (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE;
    if (lost && !err->kind)
        error_set(err, ERROR_FAILED, "cannot write the results: %s", strerror(errno));
    return err->kind ? log_failure(err) : 0;
}
