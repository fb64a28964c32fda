#include "worker/engine/service_pool.h"

#include "base/json.h"

struct service_pool {
    struct pool pool;
    const struct service *service;
    struct buf sample;
    bool was_sample_answered;
    bool is_knocking; /* The probe is a GET, to which any status will do. */
};

static enum fault judge(const struct pool *pool, const char *const *headers,
                        const struct http_reply *reply, struct error *why)
{
    enum fault fault = fault_of_http(reply, headers, why);
    if (fault == FAULT_DENIED)
        error_set(why, ERROR_FAILED, "%s; check this %s's key and certificate on every worker",
                  why->text, pool->kind);
    /* These may mean something in the service's own protocol, such as a forgotten session. */
    return fault == FAULT_NOT_FOUND || fault == FAULT_REJECTED ? FAULT_NONE : fault;
}

enum fault service_pool_judge(struct pool *pool, const char *const *headers,
                              const struct http_reply *reply, struct error *why)
{
    long status = reply->status;
    bool may_have_acted =
        status ? status >= 500 && status != 503 : !reply->unreachable && !reply->untrusted;
    return may_have_acted && service_pool_service(pool)->keeps_state
               ? FAULT_NONE
               : judge(pool, headers, reply, why);
}

const struct service *service_pool_service(const struct pool *pool)
{
    return ((const struct service_pool *)pool)->service;
}

void service_pool_offer_sample(struct pool *pool, struct span body)
{
    struct service_pool *p = (struct service_pool *)pool;
    if (p->service->probe || p->was_sample_answered)
        return;
    buf_truncate(&p->sample, 0);
    buf_add_span(&p->sample, body);
}

void service_pool_keep_sample(struct pool *pool)
{
    ((struct service_pool *)pool)->was_sample_answered = true;
}

static void write_probe(struct upstream *u, __attribute__((unused)) bool timed, struct buf *body,
                        struct http_request *out)
{
    const struct service_pool *p = (struct service_pool *)u->pool;
    struct env_exchange exchange;
    buf_add_span(body, p->service->probe ? span_of(p->service->probe) : buf_span(&p->sample));
    env_exchange_ask(&exchange, p->service, buf_span(body));
    *out = exchange.request;
    if (p->is_knocking)
        out->body = (struct span){0};
}

/* The sample itself may be at fault, so it shows only whether the service is there. A connection
 * that closes unanswered may be a crash on the sample, or a proxy with nothing behind it. */
static enum fault judge_presence(struct service_pool *p, enum fault fault, long status,
                                 struct error *why)
{
    bool has_knocked = p->is_knocking;
    p->is_knocking = !status && (has_knocked || fault == FAULT_ERROR);
    if (!status)
        return fault;
    if (has_knocked || fault == FAULT_ERROR)
        return FAULT_NONE;
    if (status != 404 && status != 405 && status / 100 != 3)
        return fault;
    error_set(why, ERROR_FAILED, "%s; check `url`", why->text);
    return FAULT_NOT_FOUND;
}

static enum fault judge_probe(struct upstream *u, const struct http_reply *reply, struct error *why)
{
    struct service_pool *p = (struct service_pool *)u->pool;
    enum fault fault = judge(u->pool, p->service->headers, reply, why);
    if (p->is_knocking || (!p->service->probe && !p->was_sample_answered))
        return judge_presence(p, fault, reply->status, why);
    if (!fault && p->service->excuses_probe && p->service->excuses_probe(p->service, reply))
        return FAULT_NONE;
    if (fault || reply->status < 200 || reply->status >= 300)
        return fault ? fault : FAULT_REJECTED;
    json_t *answer = p->service->probe ? json_true() : json_parse(reply->body, why);
    json_decref(answer);
    if (!answer)
        error_set(why, ERROR_FAILED, "its replies are not JSON");
    return answer ? FAULT_NONE : FAULT_ERROR;
}

static const struct pool_type SERVICE_POOL = {.write_probe = write_probe,
                                              .judge_probe = judge_probe};

struct pool *service_pool_new(const struct service *service, const struct pool_options *options)
{
    struct service_pool *p = mem_new(1, sizeof *p);
    p->service = service;
    pool_init(&p->pool, &SERVICE_POOL, options, service->kind, 1);
    pool_add(&p->pool, service->url, NULL);
    /* A route may be missing only while the service restarts. */
    p->pool.can_pass[FAULT_NOT_FOUND] = true;
    return &p->pool;
}

void service_pool_free(struct pool *pool)
{
    buf_free(&((struct service_pool *)pool)->sample);
    pool_free(pool);
    free(pool);
}
