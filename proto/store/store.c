#include "proto/store/store.h"

#include <inttypes.h>

#include "proto/store/calls.h"
#include "proto/store/spread.h"

struct redis *store_connect(const char *url, const char *run, struct error *err)
{
    return store_client(url, run, store_script_texts(), err);
}

void store_require(struct redis *redis, const struct settings *s)
{
    redis_require(redis, store_confirmation(s));
}

struct store_shown_keys store_shown_keys(const char *run)
{
    struct store_shown_keys keys;
    snprintf(keys.policy, sizeof keys.policy, "%s", store_key(run, "policy").text);
    snprintf(keys.groups, sizeof keys.groups, "%s", store_key(run, "groups").text);
    return keys;
}

struct bytes_fetch {
    struct redis *redis;
    store_bytes_fn on_bytes;
    void *arg;
};

/* The reply is a string, or a range of a stream that holds at most one group. */
static void on_bytes_reply(void *arg, const redisReply *reply)
{
    const struct bytes_fetch *fetch = arg;
    const redisReply *fields = resp_at(resp_at(reply, 0), 1);
    struct record_place place;
    if (spread_place_of(fields, &place)) {
        spread_fetch(fetch->redis, place, on_bytes_reply, fetch, sizeof *fetch);
        return;
    }
    struct span bytes = resp_span(fields ? resp_field(fields, "group") : reply);
    fetch->on_bytes(fetch->arg, reply && !resp_is_error(reply) ? &bytes : NULL,
                    store_refusal(reply));
}

static void fetch_bytes(struct redis *redis, struct resp_command command, store_bytes_fn on_bytes,
                        void *arg)
{
    struct bytes_fetch fetch = {redis, on_bytes, arg};
    redis_send_copy(redis, command, on_bytes_reply, &fetch, sizeof fetch);
}

void store_fetch_env(struct redis *redis, const char *run, const struct source *source,
                     store_bytes_fn on_bytes, void *arg)
{
    fetch_bytes(redis, RESP("GET", store_env_key(run, source).text), on_bytes, arg);
}

void store_fetch_example(struct redis *redis, const char *run, const struct source *source,
                         uint32_t example, store_bytes_fn on_bytes, void *arg)
{
    struct resp_command command = RESP("HGET", store_examples_key(run, source).text);
    resp_add_int(&command, example);
    fetch_bytes(redis, command, on_bytes, arg);
}

void store_fetch_group(struct redis *redis, const char *run, enum group_stream stream,
                       const int64_t id[2], store_bytes_fn on_bytes, void *arg)
{
    struct resp_command command;
    if (stream == STREAM_EVALS) {
        command = store_script(redis, STORE_FIND_GROUP, run);
        resp_add_int(&command, id[0]);
        resp_add_int(&command, id[1]);
    } else {
        char text[48];
        snprintf(text, sizeof text, "%" PRId64 "-%" PRId64, id[0], id[1]);
        command = RESP("XRANGE", store_key(run, STREAM_NAMES[stream]).text, text, text);
    }
    fetch_bytes(redis, command, on_bytes, arg);
}

struct settings_fetch {
    const char *run;
    store_settings_fn on_settings;
    void *arg;
};

static void on_settings_reply(void *arg, const redisReply *hash)
{
    const struct settings_fetch *fetch = arg;
    struct error err = {0};
    struct settings *settings = NULL;
    if (!hash)
        return;
    if (resp_is_error(hash))
        error_set(&err, ERROR_FAILED, "Redis says: %s", resp_text(hash));
    else
        settings = store_parse_settings(fetch->run, hash, &err);
    fetch->on_settings(fetch->arg, settings, &err);
}

void store_fetch_settings(struct redis *redis, const char *run, store_settings_fn on_settings,
                          void *arg)
{
    struct settings_fetch fetch = {run, on_settings, arg};
    redis_send_copy(redis, store_get_hash(run, "run"), on_settings_reply, &fetch, sizeof fetch);
}

int64_t store_rewind(struct redis *redis, const struct settings *s, const char *step,
                     struct error *err)
{
    static const char BAD_STEP[] = "BADSTEP ";
    for (int64_t begun = 0;;) {
        char generation[24];
        snprintf(generation, sizeof generation, "%" PRId64, begun);
        bool begins = step && !begun;
        const char *arguments[] = {begins ? step : generation, s->origin.run_id,
                                   begins ? "begin" : "go on", NULL};
        redisReply *reply = store_call_script(redis, STORE_REWIND, s->name, arguments, err);
        const char *code = reply ? NULL : strstr(err->text, BAD_STEP);
        if (code)
            error_set(err, ERROR_INVALID, "%s", code + strlen(BAD_STEP));
        int64_t answer = resp_int(reply, 0);
        freeReplyObject(reply);
        if (!reply || answer > 0 || (!step && !answer))
            return reply ? answer : -1;
        begun = -answer;
    }
}
