#include "worker/engine/runner.h"

#include "base/net/rpc.h"
#include "worker/engine/service_pool.h"

void policy_set(struct policy *p, int64_t version, const char *model, const char *salt)
{
    free(p->model);
    free(p->cache_salt);
    p->version = version;
    p->model = model ? mem_strdup(model) : NULL;
    p->cache_salt = salt ? mem_strdup(salt) : NULL;
}

void runner_group_free(struct runner_group *g)
{
    policy_set(&g->policy, 0, NULL, NULL);
    buf_free(&g->opening);
    buf_free(&g->first.text);
}

static struct runner *runner_of(struct call *call)
{
    return CONTAINER_OF(call, struct runner, call);
}

static uint64_t stalled_ms(const struct http_request *request)
{
    return request->process ? rpc_state(request->process).stalled_ms : 0;
}

/* A process that is starting or blocked may be so for another rollout's sake. */
static uint64_t call_age_ms(const struct runner *r)
{
    const struct call *call = &r->call;
    uint64_t age_ms = pool_now_ms(call->pool) - call->sent_ms;
    uint64_t excused_ms = call->request.process ? stalled_ms(&call->request) - r->stalled_ms : 0;
    return r->rollout.episode.exchange.is_untimed || excused_ms > age_ms ? 0 : age_ms - excused_ms;
}

static void adopt_policy(struct runner_group *g, struct request_closing closing)
{
    const struct policy *now = g->live_policy;
    policy_set(&g->policy, now->version, now->model, now->cache_salt);
    g->policy.renamings = now->renamings;
    closing.cache_salt = now->cache_salt;
    g->first_limit_key = closing.limit_key;
    request_start(&g->first, buf_span(&g->opening));
    request_finish(&g->first, &closing);
}

static struct span write_chat_body(struct runner *r, const struct upstream *u)
{
    struct runner_group *g = r->group;
    const struct policy *now = g->live_policy;
    r->closing = request_closing_of(g->job.sampling);
    r->closing.limit_key = replica_limit_key(u, r->closing.limit_key);
    r->closing.model = now->model;
    r->renamings = now->renamings;
    if (!g->policy.model)
        adopt_policy(g, r->closing);
    /* The record must not name a model that was gone before it could answer. */
    if (g->was_model_gone) {
        free(g->policy.model);
        g->policy.model = mem_strdup(now->model);
        g->was_model_gone = false;
    }
    r->closing.cache_salt = g->policy.cache_salt;
    r->rollout.record.first_version = g->policy.version;
    if (rollout_is_at_opening(&r->rollout) && g->policy.renamings == now->renamings &&
        strcmp(g->first_limit_key, r->closing.limit_key) == 0)
        return buf_span(&g->first.text);
    return rollout_body(&r->rollout, &r->closing);
}

static void write_turn(struct call *call, struct upstream *u, struct http_request *out)
{
    struct runner *r = runner_of(call);
    const struct turn *t = &r->turn;
    bool has_own_body = t->follow_up && t->follow_up_body.size;
    *out = replica_request(u, t->follow_up ? t->follow_up->path : NULL,
                           has_own_body ? buf_span(&t->follow_up_body) : write_chat_body(r, u));
}

static enum fault judge_status(struct runner *r, struct upstream *u, const struct http_reply *reply,
                               struct error *why)
{
    enum fault fault = replica_judge(u, reply, &r->closing, why);
    if (fault != FAULT_NOT_FOUND)
        return fault;
    if (r->turn.follow_up) {
        r->turn.follow_up = NULL;
        error_set(why, ERROR_FAILED, "no prompt token ids: HTTP %ld", reply->status);
        return FAULT_NO_TOKENS;
    }
    r->group->was_model_gone = true;
    return r->renamings == r->group->live_policy->renamings ? fault : FAULT_OUTDATED;
}

static struct verdict judge_reply(struct runner *r, struct span body, struct error *why)
{
    struct runner_group *g = r->group;
    const struct reply *reply = &r->turn.reply;
    histogram_add(&g->totals->latency,
                  (double)(pool_now_ms(r->call.pool) - r->call.sent_ms) / 1000);
    r->rollout.record.last_version = g->live_policy->version;
    struct verdict verdict = {.fault = turn_take_reply(&r->turn, body, g->job.tokens, why)};
    uint64_t output = reply_output_tokens(reply);
    verdict.extent = (struct extent){output, output + reply_input_tokens(reply)};
    if (!verdict.fault && reply->finish == FINISH_LENGTH && output &&
        (!r->closing.limit || output < r->closing.limit)) {
        r->turn.follow_up = NULL;
        verdict.fault = FAULT_CUT;
    }
    return verdict;
}

static struct verdict judge_turn(struct call *call, struct upstream *u,
                                 const struct http_reply *reply, struct error *why)
{
    struct runner *r = runner_of(call);
    struct runner_group *g = r->group;
    struct verdict verdict = {.fault = judge_status(r, u, reply, why)};
    if (!verdict.fault && r->turn.follow_up)
        verdict.fault = turn_take_follow_up(&r->turn, reply->body, why);
    else if (!verdict.fault)
        verdict = judge_reply(r, reply->body, why);
    verdict.has_follow_up = r->turn.follow_up;
    r->spent_ms[STAGE_ROLLOUT] += verdict.fault ? 0 : call_age_ms(r);

    if (verdict.fault == FAULT_NO_TOKENS || verdict.fault == FAULT_BAD_TOKENS) {
        g->effort.bad_token_replies++;
        g->totals->effort.bad_token_replies++;
    }
    if (verdict.fault == FAULT_NO_TOKENS)
        error_set(
            why, ERROR_FAILED,
            "%s; use a server that returns token ids and logprobs (`rollq doctor` checks), or "
            "set tokens = false under [inference]",
            why->text);
    return verdict;
}

static bool accept_cut(struct call *call, struct span body)
{
    struct runner *r = runner_of(call);
    turn_take_reply(&r->turn, body, r->group->job.tokens, &(struct error){0});
    return r->turn.follow_up;
}

static void end_turn(struct call *call, enum fault fault, bool is_fatal, const char *reason)
{
    struct runner *r = runner_of(call);
    struct error why;
    if (!fault) {
        call->pool->can_pass[FAULT_NO_TOKENS] |= r->group->job.tokens;
        rollout_take_reply(&r->rollout, &r->turn.reply, &why);
    }
    turn_reset(&r->turn);
    if (!fault || (fault == FAULT_OVERFLOW && rollout_take_overflow(&r->rollout)))
        runner_proceed(r, why.text);
    else if (fault == FAULT_OVERFLOW)
        r->group->on_rest(r, GROUP_TOO_LONG, reason);
    else
        r->group->on_rest(r, is_fatal ? GROUP_FATAL : GROUP_ERROR, reason);
}

static const struct call_type TURN_CALL = {write_turn, judge_turn, accept_cut, end_turn};

static void write_remote(struct call *call, __attribute__((unused)) struct upstream *u,
                         struct http_request *out)
{
    *out = runner_of(call)->rollout.episode.exchange.request;
    runner_of(call)->stalled_ms = stalled_ms(out);
}

static struct verdict judge_remote(struct call *call, __attribute__((unused)) struct upstream *u,
                                   const struct http_reply *reply, struct error *why)
{
    struct runner *r = runner_of(call);
    service_pool_offer_sample(call->pool, call->request.body);
    enum fault fault = service_pool_judge(call->pool, call->request.headers, reply, why);
    r->spent_ms[rollout_stage(&r->rollout)] += fault ? 0 : call_age_ms(r);
    if (!fault && !rollout_take_remote(&r->rollout, reply, why))
        fault = FAULT_REJECTED;
    if (r->rollout.phase == PHASE_SCORE)
        r->score_faults = fault == FAULT_ERROR || fault == FAULT_REJECTED ? r->score_faults + 1 : 0;
    if (!fault)
        service_pool_keep_sample(call->pool);
    if (!fault && r->rollout.need == NEED_TO_FAIL)
        r->failure = mem_strdup(why->text);
    return (struct verdict){.fault = fault};
}

static void end_remote(struct call *call, enum fault fault, bool is_fatal, const char *reason)
{
    struct runner *r = runner_of(call);
    char *failure = r->failure;
    r->failure = NULL;
    /* A well scorer that fails twice on a transcript would gain nothing from another generation. */
    bool is_scorers = fault && !is_fatal && r->score_faults && r->rollout.phase == PHASE_SCORE;
    if (is_scorers && r->score_faults > 1)
        r->group->on_rest(r, GROUP_HOPELESS, reason);
    else if (fault && !is_scorers)
        r->group->on_rest(r, is_fatal ? GROUP_FATAL : GROUP_ERROR, reason);
    else
        runner_proceed(r, failure);
    free(failure);
}

static const struct call_type REMOTE_CALL = {write_remote, judge_remote, NULL, end_remote};

void runner_proceed(struct runner *r, const char *why)
{
    struct runner_group *g = r->group;
    r->call = (struct call){.retries = &g->effort.retries};
    switch (r->rollout.need) {
    case NEED_MODEL:
        r->call.type = &TURN_CALL;
        r->call.pool = &g->upstreams->replicas.pool;
        r->call.placement = &g->placement;
        call_start(&r->call);
        return;
    case NEED_REMOTE:
        r->call.type = &REMOTE_CALL;
        r->call.pool = upstreams_pool_of(g->upstreams, r->rollout.episode.exchange.service);
        r->call.is_expendable = r->rollout.phase == PHASE_CLOSE;
        call_start(&r->call);
        return;
    case NEED_TO_FAIL:
        if (r->rollout.failure == ENV_LOST)
            g->on_rest(r, GROUP_LOST, why);
        else
            g->on_rest(r, r->rollout.failure == ENV_HOPELESS ? GROUP_HOPELESS : GROUP_ERROR, why);
        return;
    case NEED_GROUP:
    case NEED_NOTHING:
        g->on_rest(r, GROUP_SCORED, NULL);
        return;
    }
}

void runner_tick(struct runner *r)
{
    const struct upstream *u = r->call.upstream;
    enum rollout_stage stage = rollout_stage(&r->rollout);
    uint64_t limit_ms = r->group->job.limits.stage_ms[stage];
    bool is_excused = !u || (health_is_out(&u->health) && stage != STAGE_CLOSING);
    if (!limit_ms || is_excused || r->spent_ms[stage] + call_age_ms(r) < limit_ms)
        return;
    struct error why;
    runner_halt(r);
    rollout_take_timeout(&r->rollout, &why);
    runner_proceed(r, why.text);
}

void runner_halt(struct runner *r)
{
    call_cancel(&r->call);
    turn_reset(&r->turn);
}
