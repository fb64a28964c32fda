#include "worker/engine/call.h"

#include <assert.h>

#include "base/log.h"
#include "worker/engine/context.h"
#include "worker/engine/setbacks.h"

enum {
    RETRY_LOG_MS = 10000,
    STAY_MS = 2000,
    STAY_AFTER_RETURN_MS = 10000,
    REMEMBERED_ANSWERS = 32, /* Roughly, in `slowest_ms` and `latency_ms`. */
};

static void on_reply(void *arg, const struct http_reply *reply);

static struct call *call_of(struct list *node)
{
    return CONTAINER_OF(node, struct call, link);
}

struct call *upstream_oldest_call(const struct upstream *u)
{
    return list_empty(&u->calls) ? NULL : call_of(u->calls.next);
}

void placement_move(struct placement *p, struct upstream *to)
{
    if (p->upstream)
        p->upstream->load -= p->weight;
    p->upstream = to;
    if (to)
        to->load += p->weight;
}

static bool suits(const struct upstream *u, const void *arg)
{
    const struct call *call = arg;
    const struct setbacks *s = call->setbacks;
    if (u->left_ms || (u->pool->max_calls && u->call_count >= u->pool->max_calls) ||
        (s && !setbacks_allow(s, u)))
        return false;
    /* A call that is in trouble already would be no fair trial. */
    if (u->health.state == HEALTH_ON_TRIAL && !(s && (s->count || s->cut_by)))
        return !u->load || (call->placement && call->placement->upstream == u);
    return u->health.state == HEALTH_WELL;
}

/* Replicas that pause for new weights stop and start at slightly different times, and the last to
 * stop or the first to start must not get the work of all. */
static bool stays(struct call *call)
{
    const struct placement *p = call->placement;
    const struct upstream *u = p && p->was_assigned ? p->upstream : NULL;
    if (!u || u->left_ms || u->health.cause != FAULT_UNAVAILABLE ||
        (u->health.state != HEALTH_SUSPECT && u->health.state != HEALTH_ASIDE))
        return false;
    uint64_t now_ms = pool_now_ms(call->pool);
    if (!call->stays_until_ms)
        call->stays_until_ms = u->health.since_ms + STAY_MS;
    return now_ms < call->stays_until_ms || now_ms < call->pool->returned_ms + STAY_AFTER_RETURN_MS;
}

static struct upstream *choose(struct call *call)
{
    struct placement *p = call->placement;
    if (p && p->upstream && suits(p->upstream, call))
        return p->upstream;
    struct upstream *u = pool_pick(call->pool, suits, call);
    if (u && p && (!p->upstream || !upstream_is_well(p->upstream))) {
        placement_move(p, u);
        if (p->on_move)
            p->on_move(p);
    }
    return u;
}

static void send_to(struct call *call, struct upstream *u)
{
    struct transport *transport = call->pool->options->transport;
    call->type->write(call, u, &call->request);
    if (call->setbacks && call->setbacks->is_retry) {
        call->setbacks->is_retry = false;
        ++*call->retries;
        ++*call->pool->options->retries;
    }
    call->upstream = u;
    call->sent_ms = transport->now_ms();
    call->serial = ++call->pool->serial;
    call->pardons = u->health.pardons;
    call->found_failing = u->health.failures;
    call->is_displaced = !call->placement || call->placement->upstream != u;
    call->transfer = transport->send(transport, &call->request, on_reply, call);
    u->load += call->is_displaced;
    u->call_count++;
    list_remove(&call->link);
    list_append(&u->calls, &call->link);
}

static void dispatch(struct pool *pool)
{
    while (!list_empty(&pool->waiting)) {
        struct call *call = call_of(pool->waiting.next);
        bool is_staying = stays(call);
        struct upstream *u = is_staying ? NULL : choose(call);
        if (u) {
            send_to(call, u);
        } else if (is_staying || (call->setbacks && !pool->max_calls)) {
            /* It is particular about where it goes, and must not hold up the rest. */
            list_append(&pool->paused, list_pop(&pool->waiting));
        } else {
            return;
        }
    }
}

static void enqueue(struct call *call)
{
    list_remove(&call->link);
    list_append(&call->pool->waiting, &call->link);
    dispatch(call->pool);
}

void call_start(struct call *call)
{
    list_init(&call->link);
    call->is_open = true;
    call->pool->open_calls++;
    enqueue(call);
}

static void detach(struct call *call)
{
    if (call->transfer)
        call->transfer->cancel(call->transfer);
    if (call->upstream) {
        call->upstream->load -= call->is_displaced;
        call->upstream->call_count--;
    }
    call->transfer = NULL;
    call->upstream = NULL;
    list_remove(&call->link);
}

static void forget_setbacks(struct call *call)
{
    if (call->setbacks)
        setbacks_free(call->setbacks);
    free(call->setbacks);
    call->setbacks = NULL;
}

void call_cancel(struct call *call)
{
    if (!call->is_open)
        return;
    call->is_open = false;
    call->pool->open_calls--;
    detach(call);
    forget_setbacks(call);
}

static void end(struct call *call, enum fault fault, bool is_fatal, const char *why)
{
    call_cancel(call);
    call->type->end(call, fault, is_fatal, why);
}

static void log_retry(struct pool *pool, const struct setback *setback)
{
    const struct fault_kind *kind = &FAULTS[setback->fault];
    bool is_about_to_be_judged = kind->blame == BLAME_DISPUTED ||
                                 (kind->needs_action && kind->probes) ||
                                 health_is_out(&setback->upstream->health);
    if (is_about_to_be_judged || !pool->options->max_retries ||
        pool_now_ms(pool) < pool->next_retry_log_ms)
        return;
    pool->next_retry_log_ms = pool_now_ms(pool) + RETRY_LOG_MS;
    log_warning("%s: %s; retrying", setback->upstream->url, setback->why);
}

static void finish(struct call *call, bool has_follow_up)
{
    if (has_follow_up)
        enqueue(call);
    else
        end(call, FAULT_NONE, false, NULL);
}

static void accept_cut(struct call *call)
{
    struct setbacks *s = call->setbacks;
    s->cut_by = NULL;
    finish(call, call->type->accept_cut(call, buf_span(&s->cut_body)));
}

static void proceed(struct call *call)
{
    struct setbacks *s = call->setbacks;
    struct next_step next;
    if (s->cut_by && context_rules_out(s->cut_by, s->cut))
        s->cut_by = NULL;
    setbacks_decide(s, call->pool, &next);
    if (s->cut_by && (next.kind == STEP_GIVE_UP || !context_needs_witness(s->cut_by, s->cut))) {
        accept_cut(call);
    } else if (next.kind == STEP_GIVE_UP) {
        end(call, next.fault, next.fault == FAULT_LIMIT_TOO_HIGH, next.why.text);
    } else if (next.kind == STEP_SEND && (!s->cut_by || pool_pick_peer(call->pool, s->cut_by))) {
        enqueue(call);
    } else {
        list_remove(&call->link);
        list_append(&call->pool->paused, &call->link);
    }
}

static struct setbacks *setbacks_of(struct call *call)
{
    if (!call->setbacks)
        call->setbacks = mem_new(1, sizeof *call->setbacks);
    return call->setbacks;
}

static void fail(struct call *call, struct setback setback, uint64_t retry_after_ms)
{
    struct upstream *u = setback.upstream;
    u->replies.throttled += setback.fault == FAULT_THROTTLED;
    if (FAULTS[setback.fault].blame == BLAME_REQUEST || call->is_expendable) {
        end(call, setback.fault, false, setback.why);
        return;
    }
    if (setback.pardons == u->health.pardons)
        upstream_report(
            u,
            (struct health_event){HEALTH_FAILED, setback.fault, .retry_after_ms = retry_after_ms},
            setback.why);
    if ((setback.fault == FAULT_OVERFLOW || setback.fault == FAULT_LIMIT_TOO_HIGH) &&
        context_is_shorter(u))
        upstream_report(u, (struct health_event){HEALTH_OUTDONE, .fault = setback.fault},
                        setback.why);
    setback.may_have_felled = !call->found_failing;
    setbacks_add(setbacks_of(call), setback, retry_after_ms);
    log_retry(call->pool, &setback);
    proceed(call);
}

static void note_answer(const struct call *call, struct upstream *u, struct extent extent)
{
    uint64_t ms = u->heard_ms - call->sent_ms;
    u->answers++;
    u->replies.answers++;
    u->replies.latency_ms += ms;
    u->replies.tokens += extent.output;
    u->kept_pace_ms = ms <= u->pool->usual_ms ? u->heard_ms : u->kept_pace_ms;
    u->proof = call->serial > u->proof ? call->serial : u->proof;
    u->slowest_ms -= u->slowest_ms / REMEMBERED_ANSWERS;
    u->slowest_ms = ms > u->slowest_ms ? ms : u->slowest_ms;
    u->latency_ms += ((double)ms - u->latency_ms) / (u->answers > 1 ? REMEMBERED_ANSWERS : 1);
    u->pool->can_pass[FAULT_NOT_FOUND] = true;
    context_note_answer(u, extent);
}

static void hold_cut(struct call *call, struct upstream *u, struct extent cut, struct span body)
{
    struct setbacks *s = setbacks_of(call);
    s->cut_by = u;
    s->cut = cut;
    buf_truncate(&s->cut_body, 0);
    buf_add_span(&s->cut_body, body);
    memset(buf_reserve(&s->cut_body, HTTP_BODY_PADDING), 0, HTTP_BODY_PADDING);
    if (context_needs_witness(u, cut))
        proceed(call);
    else
        accept_cut(call);
}

/* Sampling again would favour short replies, so one that was cut is replaced only when a peer is
 * shown to go further. */
static void take_answer(struct call *call, struct upstream *u, struct verdict verdict,
                        struct span body)
{
    struct setbacks *s = call->setbacks;
    bool is_cut = verdict.fault == FAULT_CUT;
    note_answer(call, u, verdict.extent);
    if (is_cut)
        context_note_cut(u, verdict.extent);
    if (s && s->cut_by && context_rules_out(s->cut_by, s->cut))
        s->cut_by = NULL;
    if (is_cut && context_rules_out(u, verdict.extent)) {
        setbacks_of(call);
        proceed(call);
        return;
    }
    upstream_report(u, (struct health_event){.kind = HEALTH_ANSWERED}, NULL);
    if (s && !verdict.has_follow_up)
        setbacks_resolve(s, u);
    if (s && s->cut_by)
        accept_cut(call);
    else if (is_cut)
        hold_cut(call, u, verdict.extent, body);
    else
        finish(call, verdict.has_follow_up);
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    struct call *call = arg;
    struct pool *pool = call->pool;
    struct upstream *u = call->upstream;
    assert(u);
    call->transfer = NULL;
    detach(call);
    if (reply->status)
        u->heard_ms = pool_now_ms(pool);
    struct error why;
    struct verdict verdict = call->type->judge(call, u, reply, &why);
    if (verdict.fault == FAULT_NONE)
        call->stays_until_ms = 0;
    if (verdict.is_progress && call->setbacks && !call->setbacks->cut_by)
        forget_setbacks(call);
    if (verdict.fault == FAULT_OUTDATED)
        enqueue(call);
    else if (verdict.fault == FAULT_NONE && verdict.is_errand)
        finish(call, verdict.has_follow_up);
    else if (verdict.fault == FAULT_NONE || verdict.fault == FAULT_CUT)
        take_answer(call, u, verdict, reply->body);
    else
        fail(call, (struct setback){u, verdict.fault, why.text, .pardons = call->pardons},
             http_retry_after_ms(reply->easy));
    dispatch(pool);
}

/* One that is aside for another cause may still be finishing what it has, as when it drains. */
static void evacuate(struct upstream *u)
{
    struct pool *pool = u->pool;
    for (struct call *call; (call = upstream_oldest_call(u));) {
        if (!FAULTS[u->health.cause].strands_work &&
            pool_now_ms(pool) - call->sent_ms < pool->overdue_ms)
            return;
        detach(call);
        enum fault fault = u->health.cause == FAULT_SILENT ? FAULT_SILENT : FAULT_UNAVAILABLE;
        fail(call, (struct setback){u, fault, u->why, .pardons = call->pardons}, 0);
    }
}

static void move_all(struct list *from, struct list *to)
{
    for (struct list *node; (node = list_pop(from));)
        list_append(to, node);
}

void calls_tick(struct pool *pool)
{
    for (struct upstream *u = pool->upstreams; u < pool->upstreams + pool->count; u++)
        if (u->health.state == HEALTH_ASIDE && u->call_count && pool_has_well(pool))
            evacuate(u);

    /* A call that ends may cancel others, or pause again, so take a list of our own. */
    struct list calls;
    list_init(&calls);
    move_all(&pool->paused, &calls);
    if (pool_outage(pool))
        move_all(&pool->waiting, &calls);
    struct error why;
    bool is_lost = pool_is_lost(pool, &why);
    for (struct list *node; (node = list_pop(&calls));) {
        struct call *call = call_of(node);
        if (is_lost || call->is_expendable)
            end(call, FAULT_UNAVAILABLE, is_lost, why.text);
        else if (call->setbacks)
            proceed(call);
        else
            enqueue(call);
    }
    dispatch(pool);
}
