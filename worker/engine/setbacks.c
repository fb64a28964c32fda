#include "worker/engine/setbacks.h"

enum {
    FIRST_BACKOFF_MS = 250,
    MAX_DOUBLINGS = 6,
    /* Failures during an outage are forgiven, but this request may be what brings it about. */
    OUTAGES_BEFORE_BLAME = 5,
    SECOND_OPINION_MS = 45000, /* The longest rest and a trial. */
};

void setbacks_free(struct setbacks *s)
{
    for (size_t i = 0; i < s->count; i++)
        free(s->tried[i].why);
    buf_free(&s->cut_body);
}

/* The pause after `pauses` earlier ones: doubling, and jittered by `random`. */
static uint64_t backoff_ms(unsigned pauses, uint64_t random)
{
    uint64_t half = (uint64_t)FIRST_BACKOFF_MS / 2
                    << (pauses < MAX_DOUBLINGS ? pauses : MAX_DOUBLINGS);
    return half + random % half;
}

static const struct setback *find(const struct setbacks *s, const struct upstream *u)
{
    for (size_t i = 0; i < s->count; i++)
        if (s->tried[i].upstream == u)
            return &s->tried[i];
    return NULL;
}

static void drop(struct setbacks *s, const struct setback *gone)
{
    size_t at = (size_t)(gone - s->tried);
    free(gone->why);
    memmove(&s->tried[at], &s->tried[at + 1], (--s->count - at) * sizeof *gone);
}

void setbacks_add(struct setbacks *s, struct setback setback, uint64_t retry_after_ms)
{
    struct pool *pool = setback.upstream->pool;
    enum fault fault = setback.fault;
    setback.why = mem_strdup(setback.why);
    setback.serial = pool->serial;
    setback.failures = FAULTS[fault].blame == BLAME_UPSTREAM;
    setback.may_have_felled &=
        fault == FAULT_ERROR || fault == FAULT_TIMEOUT || fault == FAULT_SILENT;
    const struct setback *earlier = find(s, setback.upstream);
    if (earlier && earlier->pardons == setback.pardons) {
        setback.failures += earlier->failures;
        setback.may_have_felled |= earlier->may_have_felled;
    }
    if (earlier || s->count == SETBACKS_MAX_UPSTREAMS)
        drop(s, earlier ? earlier : s->tried);
    s->tried[s->count++] = setback;
    s->is_retry = FAULTS[fault].blame != BLAME_DISPUTED;

    uint64_t now_ms = pool_now_ms(pool);
    uint64_t pause_ms = backoff_ms(s->pauses++, rng_next(&pool->jitter));
    s->resume_ms = now_ms + (retry_after_ms > pause_ms ? retry_after_ms : pause_ms);
    if (s->pauses == 1)
        s->first_ms = now_ms;
}

static bool is_refusal(const struct setback *setback)
{
    return FAULTS[setback->fault].blame == BLAME_DISPUTED;
}

bool setbacks_allow(const struct setbacks *s, const struct upstream *u)
{
    const struct setback *earlier = find(s, u);
    if (!earlier)
        return s->count < SETBACKS_MAX_UPSTREAMS && u != s->cut_by;
    return !is_refusal(earlier) && pool_now_ms(u->pool) >= s->resume_ms;
}

void setbacks_resolve(const struct setbacks *s, const struct upstream *by)
{
    for (const struct setback *t = s->tried; t < s->tried + s->count; t++)
        if (t->upstream != by && !health_is_out(&by->health) && t->fault != FAULT_MALFORMED_CALL &&
            t->pardons == t->upstream->health.pardons)
            upstream_report(t->upstream, (struct health_event){HEALTH_OUTDONE, .fault = t->fault},
                            t->why);
}

static void give_up(const struct setback *setback, struct next_step *next)
{
    next->kind = STEP_GIVE_UP;
    next->fault = setback->fault;
    upstream_explain(setback->upstream, setback->why, &next->why);
}

/* Returns false once the call has been there at too many outages. */
static bool forgive(struct setbacks *s, struct next_step *next)
{
    for (size_t i = s->count; i-- > 0;) {
        const struct setback *t = &s->tried[i];
        const struct health *health = &t->upstream->health;
        if (t->pardons == health->pardons && !health_is_out(health))
            continue;
        if (t->may_have_felled && !health->needs_trial && ++s->outages >= OUTAGES_BEFORE_BLAME) {
            give_up(t, next);
            return false;
        }
        drop(s, t);
        s->resume_ms = s->pauses = 0;
    }
    return true;
}

/* A server's word on lengths needs no probe behind it. */
static void blame_if_well(const struct setback *t, struct next_step *next)
{
    bool is_about_length = is_refusal(t) && t->fault != FAULT_REJECTED;
    if (is_about_length || t->upstream->proof > t->serial)
        give_up(t, next);
    else if (t->upstream->health.state == HEALTH_WELL)
        upstream_report(t->upstream, (struct health_event){HEALTH_DOUBTED, .fault = t->fault},
                        t->why);
}

/* One upstream's refusal may be its own fault, and a peer that has only just left may soon say. */
static bool awaits_second_opinion(const struct setbacks *s, struct pool *pool)
{
    const struct setback *last = &s->tried[s->count - 1];
    for (const struct setback *t = s->tried; t < last; t++)
        if (t->fault == last->fault)
            return false;
    uint64_t now_ms = pool_now_ms(pool);
    pool_foreach (u, pool)
        if (health_is_out(&u->health) && now_ms - u->health.since_ms < SECOND_OPINION_MS)
            return now_ms - s->first_ms < SECOND_OPINION_MS;
    return false;
}

void setbacks_decide(struct setbacks *s, struct pool *pool, struct next_step *next)
{
    next->kind = STEP_WAIT;
    if (!forgive(s, next))
        return;
    bool has_untried = false, has_willing = false, may_send = !s->count;
    pool_foreach (u, pool) {
        const struct setback *t = find(s, u);
        if (health_is_out(&u->health) || !(t || setbacks_allow(s, u)))
            continue;
        has_untried |= !t;
        has_willing |= !t || !is_refusal(t);
        may_send |= u->health.state == HEALTH_WELL && setbacks_allow(s, u);
    }
    unsigned failures = 0;
    for (size_t i = 0; i < s->count; i++)
        failures += s->tried[i].failures;
    const struct setback *last = s->count ? &s->tried[s->count - 1] : NULL;
    bool is_spent = failures > pool->options->max_retries ||
                    (last && last->fault == FAULT_THROTTLED &&
                     pool_now_ms(pool) - s->first_ms > pool->options->outage_ms);
    if (last && !has_willing && awaits_second_opinion(s, pool))
        return;
    if (last && (!has_willing || (is_spent && !has_untried)))
        blame_if_well(last, next);
    else if (may_send)
        next->kind = STEP_SEND;
}
