#include "worker/engine/runner.h"

#include "base/net/rpc.h"
#include "worker/engine/service_pool.h"

enum { SIGN_OF_LIFE_MS = 1000 };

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

uint64_t runner_stalled_ms(const struct upstream *u, const struct http_request *request)
{
    return request->process ? rpc_state(request->process).stalled_ms : u->stalled_ms;
}

/* A process that is starting or blocked may be so for another rollout's sake, and a frozen replica
 * is no rollout's doing. */
uint64_t runner_call_age_ms(const struct runner *r, const struct upstream *u)
{
    const struct call *call = &r->call;
    uint64_t age_ms = pool_now_ms(call->pool) - call->sent_ms;
    uint64_t excused_ms = runner_stalled_ms(u, &call->request) - r->stalled_ms;
    return r->rollout.episode.exchange.is_untimed || excused_ms > age_ms ? 0 : age_ms - excused_ms;
}

static void write_remote(struct call *call, struct upstream *u, struct http_request *out)
{
    *out = runner_of(call)->rollout.episode.exchange.request;
    runner_of(call)->stalled_ms = runner_stalled_ms(u, out);
}

static struct verdict judge_remote(struct call *call, struct upstream *u,
                                   const struct http_reply *reply, struct error *why)
{
    struct runner *r = runner_of(call);
    service_pool_offer_sample(call->pool, call->request.body);
    enum fault fault = service_pool_judge(call->pool, call->request.headers, reply, why);
    r->spent_ms[rollout_stage(&r->rollout)] += fault ? 0 : runner_call_age_ms(r, u);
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

/* A replica's silence may be a long generation or a freeze, so it must have been heard since. */
static bool has_run_out(struct upstream *u, uint64_t spent_ms, uint64_t limit_ms)
{
    if (!u->pool->type->write_listing)
        return spent_ms >= limit_ms;
    uint64_t now_ms = pool_now_ms(u->pool), ago_ms = SIGN_OF_LIFE_MS;
    if (spent_ms >= limit_ms && spent_ms - limit_ms < ago_ms)
        ago_ms = spent_ms - limit_ms;
    if (now_ms > ago_ms && now_ms - ago_ms > u->awaited_ms)
        u->awaited_ms = now_ms - ago_ms;
    return spent_ms >= limit_ms && now_ms - u->heard_ms <= spent_ms - limit_ms;
}

void runner_tick(struct runner *r)
{
    struct upstream *u = r->call.upstream;
    enum rollout_stage stage = rollout_stage(&r->rollout);
    uint64_t limit_ms = r->group->job.limits.stage_ms[stage];
    bool is_excused = !u || (health_is_out(&u->health) && stage != STAGE_CLOSING);
    if (!limit_ms || is_excused ||
        !has_run_out(u, r->spent_ms[stage] + runner_call_age_ms(r, u), limit_ms))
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
