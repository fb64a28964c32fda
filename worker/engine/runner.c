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

static uint64_t stalled_ms(const struct http_request *request)
{
    return request->process ? rpc_state(request->process).stalled_ms : 0;
}

/* A process that is starting or blocked may be so for another rollout's sake. */
uint64_t runner_call_age_ms(const struct runner *r)
{
    const struct call *call = &r->call;
    uint64_t age_ms = pool_now_ms(call->pool) - call->sent_ms;
    uint64_t excused_ms = call->request.process ? stalled_ms(&call->request) - r->stalled_ms : 0;
    return r->rollout.episode.exchange.is_untimed || excused_ms > age_ms ? 0 : age_ms - excused_ms;
}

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
    r->spent_ms[rollout_stage(&r->rollout)] += fault ? 0 : runner_call_age_ms(r);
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

/* Spares the work of preparing them for a replica that is known to take none. */
static bool may_send_ids(const struct runner_group *g)
{
    const struct upstream *u = g->placement.upstream;
    return g->job.token_input == TOKEN_INPUT_ALWAYS || !u || !replica_lacks(u, ABILITY_TOKEN_INPUT);
}

void runner_proceed(struct runner *r, const char *why)
{
    struct runner_group *g = r->group;
    r->call = (struct call){.retries = &g->effort.retries};
    switch (r->rollout.need) {
    case NEED_MODEL:
        rollout_open_turn(&r->rollout, &r->turn, may_send_ids(g));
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
    if (!limit_ms || is_excused || r->spent_ms[stage] + runner_call_age_ms(r) < limit_ms)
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
    buf_free(&r->errand_body);
}
