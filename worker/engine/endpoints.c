#include "worker/engine/endpoints.h"

#include "base/log.h"
#include "base/net/loop.h"
#include "base/net/url.h"
#include "base/rng.h"
#include "base/text.h"
#include "worker/model/reply.h"
#include "worker/model/verdict.h"

enum {
    FAILURES_BEFORE_PROBE = 3,
    FAILED_PROBES_BEFORE_EJECTION = 3,
    MAX_PROBE_DOUBLINGS = 4, /* A probe every one to two seconds. */
    MAX_PROBE_TIMEOUT_MS = 60000,
    MAX_PROBE_REPLY_BYTES = 1 << 20,
};

struct endpoints {
    struct endpoints_options options;
    struct endpoint *all;
    size_t count;
    size_t next; /* Where the search starts, so that ties rotate. */
    char *model;
    struct rng jitter;
    struct error last_ejection;
};

static void stop_probing(struct endpoint *e)
{
    if (e->probe)
        http_cancel(e->probe);
    e->probe = NULL;
    e->probing = false;
    timer_stop(e->probe_timer);
}

void endpoint_answered(struct endpoint *e)
{
    e->answers++;
    e->failures = e->failed_probes = 0;
    if (!e->probing)
        return;
    stop_probing(e);
    if (e->down)
        log_info("%s answers again", e->base_url);
    e->down = false;
    e->pool->options.on_verdict(e->pool->options.arg);
}

/* A refusal is an answer too; the real request will then say what is wrong. */
static bool shows_health(const struct endpoint *e, const struct http_reply *http, struct error *why)
{
    enum verdict verdict = verdict_of(http, e->pool->options.headers, why);
    if (verdict != VERDICT_OK)
        return verdict != VERDICT_TRANSIENT;
    struct reply reply = {0};
    const char *problem = reply_parse(&reply, http->body);
    bool aborted = reply.finish == FINISH_ABORTED;
    reply_free(&reply);
    error_set(why, ERROR_FAILED, "%s",
              aborted ? "it aborts its replies" : "its replies are garbled");
    return !problem && !aborted;
}

static void on_probe_reply(void *arg, const struct http_reply *reply)
{
    struct endpoint *e = arg;
    struct endpoints *pool = e->pool;
    e->probe = NULL;
    struct error why;
    if (shows_health(e, reply, &why)) {
        endpoint_answered(e);
        return;
    }
    e->failed_probes++;
    unsigned doublings =
        e->failed_probes < MAX_PROBE_DOUBLINGS ? e->failed_probes : MAX_PROBE_DOUBLINGS;
    timer_start(e->probe_timer, verdict_backoff_ms(doublings, rng_next(&pool->jitter), reply), 0);
    if (e->down || (!reply->unreachable && e->failed_probes < FAILED_PROBES_BEFORE_EJECTION))
        return;
    e->down = true;
    e->outages++;
    error_set(&pool->last_ejection, ERROR_FAILED, "%s: %s", e->base_url, why.text);
    log_warning("%s; it gets no work until it answers again", pool->last_ejection.text);
    pool->options.on_verdict(pool->options.arg);
}

static void send_probe(void *arg)
{
    struct endpoint *e = arg;
    const struct endpoints_options *options = &e->pool->options;
    buf_truncate(&e->probe_body, 0);
    buf_add_text(&e->probe_body,
                 "{\"messages\":[{\"role\":\"user\",\"content\":\"Hello\"}],\"max_tokens\":1,"
                 "\"model\":");
    json_write_string(&e->probe_body, span_of(e->pool->model));
    buf_add_text(&e->probe_body, "}");
    struct http_request request = {
        .url = e->urls[ROUTE_CHAT],
        .body = buf_span(&e->probe_body),
        .headers = options->headers,
        .timeout_ms =
            options->timeout_ms < MAX_PROBE_TIMEOUT_MS ? options->timeout_ms : MAX_PROBE_TIMEOUT_MS,
        .max_reply_bytes = MAX_PROBE_REPLY_BYTES,
    };
    e->probe = http_send(options->http, &request, on_probe_reply, e);
}

void endpoint_probe(struct endpoint *e, const struct http_reply *failure)
{
    if (e->probing)
        return;
    e->probing = true;
    timer_start(e->probe_timer, verdict_retry_after_ms(failure), 0);
}

void endpoint_failed(struct endpoint *e, const struct http_reply *reply)
{
    if (++e->failures >= FAILURES_BEFORE_PROBE || reply->unreachable)
        endpoint_probe(e, reply);
}

struct endpoints *endpoints_new(const struct endpoints_options *options)
{
    static const char *const PATHS[ROUTES] = {"chat/completions", "/apply-template", "/tokenize"};
    struct endpoints *pool = mem_new(1, sizeof *pool);
    pool->options = *options;
    pool->count = json_array_size(options->base_urls);
    pool->all = mem_new(pool->count, sizeof *pool->all);
    pool->model = mem_strdup("");
    pool->jitter.state = rng_entropy();
    pool->next = (uint32_t)rng_next(&pool->jitter);
    for (size_t i = 0; i < pool->count; i++) {
        struct endpoint *e = &pool->all[i];
        e->pool = pool;
        e->base_url = json_span(json_array_get(options->base_urls, i)).data;
        for (int route = 0; route < ROUTES; route++)
            e->urls[route] = url_join(e->base_url, PATHS[route]);
        e->probe_timer = timer_new(send_probe, e);
    }
    return pool;
}

void endpoints_free(struct endpoints *pool)
{
    for (struct endpoint *e = pool->all; e < pool->all + pool->count; e++) {
        stop_probing(e);
        timer_free(e->probe_timer);
        buf_free(&e->probe_body);
        for (int route = 0; route < ROUTES; route++)
            free(e->urls[route]);
    }
    free(pool->all);
    free(pool->model);
    free(pool);
}

void endpoints_set_model(struct endpoints *pool, const char *model)
{
    free(pool->model);
    pool->model = mem_strdup(model);
}

struct endpoint *endpoints_pick(struct endpoints *pool)
{
    struct endpoint *best = NULL;
    for (size_t i = 0; i < pool->count; i++) {
        struct endpoint *e = &pool->all[(pool->next + i) % pool->count];
        if (!e->down && (!best || e->load < best->load))
            best = e;
    }
    pool->next++;
    return best;
}

const char *endpoints_outage(const struct endpoints *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        if (!pool->all[i].down)
            return NULL;
    return pool->last_ejection.text;
}

const struct endpoint *endpoints_at(const struct endpoints *pool, size_t index)
{
    return index < pool->count ? &pool->all[index] : NULL;
}
