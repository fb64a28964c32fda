/* The requests of one rollout: making them, judging the replies, and trying again. */
#include "base/log.h"
#include "worker/engine/engine_parts.h"
#include "worker/metrics.h"
#include "worker/model/access.h"
#include "worker/model/verdict.h"

enum {
    TOKENLESS_REPLIES_BEFORE_STOP = 3,
    /* A trainer may unload an adapter a moment before we hear of the next. */
    UNKNOWN_MODEL_PAUSE_MS = 1000,
    /* Failures during an outage are forgiven, but this request may be what brings it down. */
    OUTAGES_BEFORE_BLAME = 5,
    RETRY_LOG_MS = 10000,
};

void runner_halt(struct runner *r)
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

static void on_pause_over(void *runner)
{
    runner_proceed(runner);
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
    if (r->asked) {
        r->answers_at_failure = r->asked->answers;
        r->outages_at_failure = r->asked->outages;
    }
    if (out_of_retries(r)) {
        pause_for(r, 0, why);
        return;
    }
    /* The meters count at once, and the run's totals when the group ends. */
    meters_add_retry();
    r->group->effort.retries++;
    if (clock_ms() >= engine->next_retry_log_ms) {
        engine->next_retry_log_ms = clock_ms() + RETRY_LOG_MS;
        log_warning("%s; retrying", why->text);
    }
    pause_for(r, verdict_backoff_ms(r->failures, rng_next(&engine->jitter), reply), why);
}

/* After the rollout has taken an answer. */
static void carry_on(struct runner *r, const struct error *why)
{
    struct group *g = r->group;
    /* Fetching prompt ids is part of the turn, whose retries must not start afresh. */
    if (r->rollout.need != NEED_TEMPLATE && r->rollout.need != NEED_TOKENIZE)
        r->failures = r->outages = 0;
    if (r->rollout.need == NEED_TO_FAIL) {
        group_end(g, GROUP_ERROR, why->text);
    } else if (r->rollout.need != NEED_NOTHING) {
        runner_proceed(r);
    } else if (--g->unscored == 0) {
        group_end(g, GROUP_SCORED, NULL);
    } else {
        runner_halt(r);
        engine_fill_slots(g->engine);
    }
}

static void refuse_tokenless(struct runner *r, struct error *why)
{
    error_set(why, ERROR_FAILED,
              "%s; use a server that returns token ids and logprobs (`rollq doctor` checks), or "
              "set tokens = false under [inference]",
              why->text);
    group_end(r->group, GROUP_FATAL, why->text);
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
    if (uptake != UPTAKE_GARBLED) {
        meters_add_bad_token_reply();
        r->group->effort.bad_token_replies++;
    }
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
    enum verdict verdict = verdict_of(reply, (const char *const *)engine->headers, &why);
    if (verdict != VERDICT_OK)
        error_add_context(&why, "%s", r->asked->base_url);

    switch (verdict) {
    case VERDICT_OK:
        if (r->rollout.need == NEED_MODEL)
            meters_add_latency(r->asked, clock_ms() - r->asked_ms);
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
            group_end(r->group, GROUP_TOO_LONG, why.text);
        break;
    case VERDICT_REJECTED:
        group_end(r->group, GROUP_ERROR, why.text);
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
        access_add_remedy(&why, reply, inference->api_key_var);
        group_end(r->group, GROUP_FATAL, why.text);
        break;
    }
}

/* It is no example's fault, and one worker with a stale key would otherwise fail many. */
static void refuse_service(struct runner *r, struct error *why)
{
    error_set(why, ERROR_FAILED, "%s; check this service's key and certificate on every worker",
              why->text);
    group_end(r->group, GROUP_FATAL, why->text);
}

static void on_remote_reply(void *arg, const struct http_reply *reply)
{
    struct runner *r = arg;
    r->call = NULL;
    struct error why;
    enum verdict verdict = verdict_of(reply, r->rollout.exchange.request.headers, &why);
    if (verdict != VERDICT_TRANSIENT && verdict != VERDICT_DENIED && reply->status) {
        rollout_take_remote(&r->rollout, reply, &why);
        carry_on(r, &why);
        return;
    }
    error_add_context(&why, "%s", r->rollout.exchange.request.url);
    if (verdict == VERDICT_TRANSIENT)
        retry(r, reply, &why);
    else if (verdict == VERDICT_DENIED)
        refuse_service(r, &why);
    else
        group_end(r->group, GROUP_ERROR, why.text);
}

static void adopt_policy(struct group *g, const struct policy *now)
{
    policy_set(&g->policy, now->version, now->model, now->cache_salt);
    g->policy.renamings = now->renamings;
    request_start(&g->first, buf_span(&g->opening));
    request_finish(&g->first, now->model, now->cache_salt);
}

static struct span body_for(struct runner *r, const struct policy *now)
{
    const struct group *g = r->group;
    if (r->rollout.need == NEED_MODEL && !r->rollout.record.completion.count &&
        g->policy.renamings == now->renamings)
        return buf_span(&g->first.text);
    return rollout_body(&r->rollout, now->model, g->policy.cache_salt);
}

static void ask_endpoint(struct runner *r, enum route route)
{
    struct group *g = r->group;
    struct engine *engine = g->engine;
    if (!g->endpoint || g->endpoint->down)
        group_move(g, endpoints_pick(engine->endpoints));
    if (!g->endpoint) {
        list_append(&engine->parked, &r->link);
        return;
    }
    const struct policy *now = &engine->policy;
    if (!g->policy.model)
        adopt_policy(g, now);
    if (!r->rollout.record.completion.count)
        r->rollout.record.first_version = g->policy.version;
    r->asked = g->endpoint;
    r->asked_ms = clock_ms();
    r->renamings_when_asked = now->renamings;
    struct http_request request = {
        .url = r->asked->urls[route],
        .body = body_for(r, now),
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
        group_end(r->group, GROUP_FATAL, r->last_failure);
        return false;
    }
    /* The record must not name a model that was gone before it could answer. */
    if (r->model_unknown) {
        free(r->group->policy.model);
        r->group->policy.model = mem_strdup(engine->policy.model);
    }
    r->model_unknown = false;
    if (r->failures && r->asked && (r->asked->down || r->asked->outages != r->outages_at_failure)) {
        r->failures = 0;
        if (++r->outages == OUTAGES_BEFORE_BLAME) {
            group_end(r->group, GROUP_ERROR, r->last_failure);
            return false;
        }
    }
    if (!out_of_retries(r))
        return true;
    if (r->asked && r->asked->answers == r->answers_at_failure) {
        endpoint_probe(r->asked, NULL);
        list_append(&engine->parked, &r->link);
    } else {
        group_end(r->group, GROUP_ERROR, r->last_failure);
    }
    return false;
}

void runner_proceed(struct runner *r)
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
