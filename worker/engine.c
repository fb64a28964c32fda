#include "worker/engine.h"

#include "base/list.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/rng.h"
#include "worker/access.h"
#include "worker/remote.h"
#include "worker/verdict.h"

enum {
    TOKENLESS_REPLIES_BEFORE_STOP = 3,
    /* A trainer may unload an adapter a moment before we hear of the next. */
    UNKNOWN_MODEL_PAUSE_MS = 1000,
    RETRY_LOG_MS = 10000,
};

struct policy {
    int64_t version;
    char *model, *cache_salt;
    uint64_t renamings;
};

struct engine {
    struct engine_options options;
    char **headers;
    struct http_client *http;
    struct endpoints *endpoints;
    struct remotes *remotes;
    struct policy policy;
    struct list groups;
    struct list waiting; /* For a slot. */
    struct list parked;  /* For an endpoint, or for the verdict on one. */
    struct timer *unpark;
    size_t active;
    struct rng jitter;
    uint64_t next_retry_log_ms;
};

/* A rollout and the request that is being made for it. */
struct runner {
    struct rollout rollout;
    struct list link;
    struct group *group;
    bool active;
    struct http_transfer *transfer;
    struct remote_call *call;
    struct timer *pause;
    struct endpoint *asked;
    uint64_t renamings_when_asked;
    bool model_unknown;
    unsigned failures; /* In a row. */
    char *last_failure;
    uint64_t answers_at_failure, outages_at_failure; /* Of `asked`. */
};

struct group {
    struct list link;
    struct engine *engine;
    struct job job;
    struct buf opening;
    struct endpoint *endpoint;
    struct policy policy; /* As it was at the first request. */
    struct group_effort effort;
    group_done_fn on_done;
    void *arg;
    size_t size, unscored;
    struct rollout **rollouts;
    struct runner runners[];
};

static void proceed(struct runner *r);

static void policy_set(struct policy *p, int64_t version, const char *model, const char *salt)
{
    free(p->model);
    free(p->cache_salt);
    p->version = version;
    p->model = model ? mem_strdup(model) : NULL;
    p->cache_salt = salt ? mem_strdup(salt) : NULL;
}

static void fill_slots(struct engine *engine)
{
    while (engine->active < engine->options.max_rollouts && !list_empty(&engine->waiting)) {
        struct runner *r = CONTAINER_OF(list_pop(&engine->waiting), struct runner, link);
        r->active = true;
        engine->active++;
        rollout_start(&r->rollout, &r->group->job, buf_span(&r->group->opening));
        proceed(r);
    }
}

static void halt(struct runner *r)
{
    if (r->transfer)
        http_cancel(r->transfer);
    if (r->call)
        remote_cancel(r->call);
    timer_free(r->pause);
    list_remove(&r->link);
    r->group->engine->active -= r->active;
    r->transfer = NULL;
    r->call = NULL;
    r->pause = NULL;
    r->active = false;
}

static void move_group(struct group *g, struct endpoint *to)
{
    if (g->endpoint)
        g->endpoint->load -= g->size;
    g->endpoint = to;
    if (to)
        to->load += g->size;
}

static void halt_group(struct group *g)
{
    for (size_t i = 0; i < g->size; i++)
        halt(&g->runners[i]);
    move_group(g, NULL);
    list_remove(&g->link);
}

static void free_group(struct group *g)
{
    for (size_t i = 0; i < g->size; i++) {
        rollout_free(&g->runners[i].rollout);
        free(g->runners[i].last_failure);
    }
    policy_set(&g->policy, 0, NULL, NULL);
    json_decref(g->job.example);
    buf_free(&g->opening);
    free(g->rollouts);
    free(g);
}

static void end_group(struct group *g, enum group_outcome outcome, const char *reason)
{
    struct engine *engine = g->engine;
    halt_group(g);
    g->on_done(g->arg, &(struct group_result){outcome, reason, &g->job, g->rollouts, g->size,
                                              g->policy.version, g->policy.model, g->effort});
    free_group(g);
    fill_slots(engine);
}

void engine_cancel(struct group *group)
{
    struct engine *engine = group->engine;
    halt_group(group);
    free_group(group);
    fill_slots(engine);
}

static void on_pause_over(void *runner)
{
    proceed(runner);
}

static void pause_for(struct runner *r, uint64_t ms, const struct error *why)
{
    free(r->last_failure);
    r->last_failure = mem_strdup(why->text);
    if (!r->pause)
        r->pause = timer_new(on_pause_over, r);
    timer_start(r->pause, ms, 0);
}

static bool out_of_retries(const struct runner *r)
{
    return r->failures > r->group->engine->options.inference->max_retries;
}

static void retry(struct runner *r, const struct http_reply *reply, const struct error *why)
{
    struct engine *engine = r->group->engine;
    r->failures++;
    r->group->effort.retries += !out_of_retries(r);
    if (r->asked) {
        r->answers_at_failure = r->asked->answers;
        r->outages_at_failure = r->asked->outages;
    }
    if (!out_of_retries(r) && clock_ms() >= engine->next_retry_log_ms) {
        engine->next_retry_log_ms = clock_ms() + RETRY_LOG_MS;
        log_warning("%s; retrying", why->text);
    }
    uint64_t ms = verdict_backoff_ms(r->failures, rng_next(&engine->jitter), reply);
    pause_for(r, out_of_retries(r) ? 0 : ms, why);
}

/* After the rollout has taken an answer. */
static void carry_on(struct runner *r, const struct error *why)
{
    struct group *g = r->group;
    /* Fetching prompt ids is part of the turn, whose retries must not start afresh. */
    if (r->rollout.need != NEED_TEMPLATE && r->rollout.need != NEED_TOKENIZE)
        r->failures = 0;
    if (r->rollout.need == NEED_TO_FAIL) {
        end_group(g, GROUP_ERROR, why->text);
    } else if (r->rollout.need != NEED_NOTHING) {
        proceed(r);
    } else if (--g->unscored == 0) {
        end_group(g, GROUP_SCORED, NULL);
    } else {
        halt(r);
        fill_slots(g->engine);
    }
}

static void refuse_tokenless(struct runner *r, struct error *why)
{
    error_set(why, ERROR_FAILED,
              "%s; use a server that returns token ids and logprobs (`rollq doctor` checks), or "
              "set tokens = false under [inference]",
              why->text);
    end_group(r->group, GROUP_FATAL, why->text);
}

static void take_answer(struct runner *r, const struct http_reply *reply)
{
    struct endpoint *e = r->asked;
    struct error why;
    if (r->rollout.need == NEED_MODEL)
        r->rollout.record.last_version = r->group->engine->policy.version;
    enum uptake uptake = rollout_take_answer(&r->rollout, reply->body, &why);
    if (uptake == UPTAKE_GARBLED)
        endpoint_failed(e, reply);
    else
        endpoint_answered(e);
    if (uptake == UPTAKE_TAKEN) {
        e->gave_tokens |= r->rollout.record.segment_count > 0;
        carry_on(r, &why);
        return;
    }
    error_add_context(&why, "%s", e->base_url);
    r->group->effort.bad_token_replies += uptake != UPTAKE_GARBLED;
    if (uptake == UPTAKE_NO_TOKENS && !e->gave_tokens &&
        ++e->tokenless_replies >= TOKENLESS_REPLIES_BEFORE_STOP)
        refuse_tokenless(r, &why);
    else
        retry(r, reply, &why);
}

static void on_inference_reply(void *arg, const struct http_reply *reply)
{
    struct runner *r = arg;
    struct engine *engine = r->group->engine;
    const struct inference *inference = engine->options.inference;
    r->transfer = NULL;
    struct error why;
    enum verdict verdict = verdict_of(reply, getenv(inference->api_key_var), &why);
    if (verdict != VERDICT_OK)
        error_add_context(&why, "%s", r->asked->base_url);

    switch (verdict) {
    case VERDICT_OK:
        take_answer(r, reply);
        break;
    case VERDICT_TRANSIENT:
        endpoint_failed(r->asked, reply);
        retry(r, reply, &why);
        break;
    case VERDICT_OVERFLOW:
        if (rollout_take_overflow(&r->rollout, &why))
            carry_on(r, &why);
        else
            end_group(r->group, GROUP_TOO_LONG, why.text);
        break;
    case VERDICT_REJECTED:
        end_group(r->group, GROUP_ERROR, why.text);
        break;
    case VERDICT_UNKNOWN_MODEL:
        if (r->rollout.need != NEED_MODEL) {
            error_add_context(&why, "no prompt token ids");
            refuse_tokenless(r, &why);
            break;
        }
        error_set(&why, ERROR_FAILED, "%s; check the model's name and the base URL", why.text);
        r->model_unknown = true;
        pause_for(r, engine->policy.cache_salt ? UNKNOWN_MODEL_PAUSE_MS : 0, &why);
        break;
    case VERDICT_DENIED:
        if (reply->untrusted)
            error_set(&why, ERROR_FAILED, "%s; name its certificate authority with ca_file",
                      why.text);
        else
            error_set(&why, ERROR_FAILED, "%s; check the API key in $%s", why.text,
                      inference->api_key_var);
        end_group(r->group, GROUP_FATAL, why.text);
        break;
    }
}

static void on_remote_reply(void *arg, const struct http_reply *reply)
{
    struct runner *r = arg;
    r->call = NULL;
    struct error why;
    enum verdict verdict = verdict_of(reply, NULL, &why);
    if (verdict != VERDICT_TRANSIENT && reply->status) {
        rollout_take_remote(&r->rollout, reply, &why);
        carry_on(r, &why);
        return;
    }
    error_add_context(&why, "%s", r->rollout.exchange.request.url);
    if (verdict == VERDICT_TRANSIENT)
        retry(r, reply, &why);
    else
        end_group(r->group, GROUP_ERROR, why.text);
}

static void ask_endpoint(struct runner *r, enum route route)
{
    struct group *g = r->group;
    struct engine *engine = g->engine;
    if (!g->endpoint || g->endpoint->down)
        move_group(g, endpoints_pick(engine->endpoints));
    if (!g->endpoint) {
        list_append(&engine->parked, &r->link);
        return;
    }
    const struct policy *now = &engine->policy;
    if (!g->policy.model)
        policy_set(&g->policy, now->version, now->model, now->cache_salt);
    if (!r->rollout.record.completion.count)
        r->rollout.record.first_version = g->policy.version;
    r->asked = g->endpoint;
    r->renamings_when_asked = now->renamings;
    struct http_request request = {
        .url = r->asked->urls[route],
        .body = rollout_body(&r->rollout, now->model, g->policy.cache_salt),
        .headers = (const char *const *)engine->headers,
        .timeout_ms = engine->options.inference->timeout_ms,
        .max_reply_bytes = engine->options.inference->max_reply_bytes,
    };
    r->transfer = http_send(engine->http, &request, on_inference_reply, r);
}

/* Failures count against the example only if its endpoint is shown to be well. Returns whether
 * the rollout may make its next request. */
static bool clear_failures(struct runner *r)
{
    struct engine *engine = r->group->engine;
    if (r->model_unknown && r->renamings_when_asked == engine->policy.renamings) {
        end_group(r->group, GROUP_FATAL, r->last_failure);
        return false;
    }
    r->model_unknown = false;
    if (r->asked && (r->asked->down || r->asked->outages != r->outages_at_failure))
        r->failures = 0;
    if (!out_of_retries(r))
        return true;
    if (r->asked && r->asked->answers == r->answers_at_failure) {
        endpoint_probe(r->asked, NULL);
        list_append(&engine->parked, &r->link);
    } else {
        end_group(r->group, GROUP_ERROR, r->last_failure);
    }
    return false;
}

static void proceed(struct runner *r)
{
    if (!clear_failures(r))
        return;
    const struct env_exchange *exchange = &r->rollout.exchange;
    switch (r->rollout.need) {
    case NEED_MODEL:
        ask_endpoint(r, ROUTE_CHAT);
        return;
    case NEED_TEMPLATE:
        ask_endpoint(r, ROUTE_TEMPLATE);
        return;
    case NEED_TOKENIZE:
        ask_endpoint(r, ROUTE_TOKENIZE);
        return;
    case NEED_REMOTE:
        r->asked = NULL;
        r->call = remote_send(r->group->engine->remotes, &exchange->request,
                              exchange->max_concurrent, on_remote_reply, r);
        return;
    case NEED_NOTHING:
    case NEED_TO_FAIL:
        break;
    }
    abort();
}

static void unpark_all(void *arg)
{
    struct engine *engine = arg;
    /* A rollout may park again, or end its group, so take a list of our own. */
    struct list woken;
    list_init(&woken);
    for (struct list *node; (node = list_pop(&engine->parked));)
        list_append(&woken, node);
    for (struct list *node; (node = list_pop(&woken));)
        proceed(CONTAINER_OF(node, struct runner, link));
    if (engine->options.on_health_change)
        engine->options.on_health_change(engine->options.arg);
}

static void on_verdict(void *arg)
{
    struct engine *engine = arg;
    timer_start(engine->unpark, 0, 0);
}

struct group *engine_start(struct engine *engine, const struct job *job, size_t size,
                           group_done_fn on_done, void *arg)
{
    struct group *g = mem_new(1, sizeof *g + size * sizeof g->runners[0]);
    g->engine = engine;
    g->job = *job;
    g->on_done = on_done;
    g->arg = arg;
    g->size = g->unscored = size;
    g->rollouts = mem_new(size, sizeof(struct rollout *));
    json_incref(job->example);
    request_write_opening(&g->opening, json_object_get(job->example, "prompt"), env_tools(job->env),
                          job->sampling, job->tokens);
    list_append(&engine->groups, &g->link);
    for (size_t i = 0; i < size; i++) {
        g->runners[i].group = g;
        g->rollouts[i] = &g->runners[i].rollout;
        list_append(&engine->waiting, &g->runners[i].link);
    }
    fill_slots(engine);
    return g;
}

void engine_set_policy(struct engine *engine, int64_t version, const char *model,
                       const char *cache_salt)
{
    engine->policy.renamings += !engine->policy.model || strcmp(engine->policy.model, model) != 0;
    policy_set(&engine->policy, version, model, cache_salt);
    endpoints_set_model(engine->endpoints, model);
}

const struct endpoints *engine_endpoints(const struct engine *engine)
{
    return engine->endpoints;
}

struct engine *engine_new(const struct engine_options *options, struct error *err)
{
    const struct inference *inference = options->inference;
    char **headers = access_headers(inference->api_key_var, options->headers, err);
    if (!headers)
        return NULL;
    struct engine *engine = mem_new(1, sizeof *engine);
    engine->options = *options;
    engine->headers = headers;
    engine->http = http_client_new(inference->ca_file);
    engine->remotes = remotes_new(engine->http);
    engine->endpoints = endpoints_new(&(struct endpoints_options){
        inference->base_urls, engine->http, (const char *const *)headers,
        getenv(inference->api_key_var), inference->timeout_ms, on_verdict, engine});
    engine->unpark = timer_new(unpark_all, engine);
    engine->jitter.state = rng_entropy();
    list_init(&engine->groups);
    list_init(&engine->waiting);
    list_init(&engine->parked);
    return engine;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    list_foreach (node, &engine->groups) {
        halt_group(CONTAINER_OF(node, struct group, link));
        free_group(CONTAINER_OF(node, struct group, link));
    }
    timer_free(engine->unpark);
    endpoints_free(engine->endpoints);
    remotes_free(engine->remotes);
    http_client_free(engine->http);
    policy_set(&engine->policy, 0, NULL, NULL);
    access_free_headers(engine->headers);
    free(engine);
}
