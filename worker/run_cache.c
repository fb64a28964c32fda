#include "worker/run_cache.h"

void stock_init(struct stock *stock, struct redis *redis, const char *run,
                void (*on_settled)(void *arg), void *arg)
{
    *stock = (struct stock){.redis = redis, .run = run, .on_settled = on_settled, .arg = arg};
}

/* The first source with the same environment, which owns it. */
static size_t owner_of(const struct settings *s, size_t source)
{
    size_t first = 0;
    while (strcmp(s->sources[first].env_key, s->sources[source].env_key) != 0)
        first++;
    return first;
}

static void continue_or_fail(struct stock *stock, bool ok, const redisReply *reply)
{
    if (resp_is_error(reply))
        error_set(&stock->failure, ERROR_FAILED, "Redis says: %s", resp_text(reply));
    if (ok) {
        stock_fetch(stock);
        return;
    }
    error_add_context(&stock->failure, "cannot load the run from %s", redis_location(stock->redis));
    stock->on_settled(stock->arg);
}

static void on_env(void *arg, const redisReply *reply)
{
    struct stock *stock = arg;
    if (!reply)
        return;
    struct env *env = env_thaw(resp_span(reply), &stock->failure);
    if (env)
        stock->envs[stock->next_source++] = env;
    continue_or_fail(stock, env != NULL, reply);
}

static void on_settings(void *arg, const redisReply *reply)
{
    struct stock *stock = arg;
    if (!reply)
        return;
    stock->settings =
        store_read_settings(stock->run, resp_at(reply, 0), resp_at(reply, 1), &stock->failure);
    stock->run_id = span_dup(resp_span(resp_at(reply, 2)));
    continue_or_fail(stock, stock->settings != NULL, reply);
}

void stock_fetch(struct stock *stock)
{
    const struct settings *s = stock->settings;
    if (stock->ready || stock->failure.kind)
        return;
    if (!s) {
        struct resp_command command =
            RESP("HMGET", store_key(stock->run, "run").text, "format", "settings", "id");
        redis_send_take(stock->redis, &command, on_settings, stock);
        return;
    }
    for (; stock->next_source < s->source_count; stock->next_source++) {
        size_t source = stock->next_source, owner = owner_of(s, source);
        if (owner == source) {
            struct resp_command command =
                RESP("GET", store_env_key(stock->run, &s->sources[source]).text);
            redis_send_take(stock->redis, &command, on_env, stock);
            return;
        }
        stock->envs[source] = stock->envs[owner];
    }
    stock->ready = true;
    stock->on_settled(stock->arg);
}

void stock_free(struct stock *stock)
{
    for (size_t source = 0; source < stock->next_source; source++)
        if (owner_of(stock->settings, source) == source)
            env_free(stock->envs[source]);
    settings_free(stock->settings);
    free(stock->run_id);
}
