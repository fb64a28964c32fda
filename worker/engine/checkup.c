#include "worker/engine/checkup.h"

#include "worker/engine/call.h"
#include "worker/engine/context.h"

enum {
    QUIET_MS = 5000,
    SILENT_MS = 8000,
    UNANSWERED_MS = 1000,
    STALL_FACTOR = 3, /* Times its quickest listing, which a gateway may make slow. */
    BUSY_MS = 250,    /* A server has surely taken up a request by then. */
    MIN_OVERDUE_MS = 500,
    OVERDUE_FACTOR = 3,
    ENOUGH_PACES = 3,
    MIN_RACE_MS = 250,
    RACE_FACTOR = 6,
    MAX_RACE_PAUSE_MS = 10000,
    MIN_PROBE_TIMEOUT_MS = 5000,
    STALL_MS = 1000, /* A longer gap between ticks means that this process stood still. */
};

/* A request of a checkup's own. */
struct inquiry {
    struct upstream *to;
    struct http_transfer *transfer;
    struct buf body;
    uint64_t sent_ms, serial;
};

struct checkup {
    struct checkups *all;
    struct upstream *upstream;
    enum { IDLE, PROBING, RACING, REPLAYING } stage;
    struct inquiry probe, rival, listing;
    uint64_t deadline_ms; /* Of a race or a replay; 0 until it is known. */
    uint64_t held_ms;     /* How long the overdue request had been under way. */
    uint64_t next_race_ms, next_listing_ms, stalled_until_ms;
    uint64_t quickest_listing_ms; /* 0 until one is answered. */
    uint64_t pardons;             /* As the stage began. What it finds is void once they differ. */
    bool was_out, has_asked_peers;
};

struct checkups {
    struct pool *pool;
    uint64_t last_tick_ms;
    bool lists_while_busy; /* A server with one thread does not, and is never called silent. */
    uint64_t *paces;
    struct checkup each[];
};

static void send_inquiry(struct checkup *c, struct inquiry *q, struct upstream *to,
                         const struct http_request *request, http_done_fn on_done)
{
    struct transport *transport = to->pool->options->transport;
    q->to = to;
    q->sent_ms = transport->now_ms();
    q->serial = ++to->pool->serial;
    q->transfer = transport->send(transport, request, on_done, c);
}

static void drop_inquiry(struct inquiry *q)
{
    if (q->transfer)
        q->transfer->cancel(q->transfer);
    q->transfer = NULL;
    buf_free(&q->body);
}

/* Returns how long it took. */
static uint64_t end_inquiry(struct inquiry *q, const struct http_reply *reply)
{
    uint64_t now_ms = pool_now_ms(q->to->pool);
    q->transfer = NULL;
    if (reply->status)
        q->to->heard_ms = now_ms;
    return now_ms - q->sent_ms;
}

static uint64_t oldest_age_ms(const struct upstream *u)
{
    const struct call *oldest = upstream_oldest_call(u);
    return oldest ? pool_now_ms(u->pool) - oldest->sent_ms : 0;
}

/* One that still answers others at the usual pace is only full, and has a long generation. */
static bool lags(const struct upstream *u)
{
    return oldest_age_ms(u) >= u->pool->overdue_ms &&
           pool_now_ms(u->pool) - u->kept_pace_ms >= u->pool->overdue_ms;
}

static void stop(struct checkup *c, uint64_t pause_ms)
{
    drop_inquiry(&c->probe);
    drop_inquiry(&c->rival);
    c->stage = IDLE;
    c->deadline_ms = 0;
    c->next_race_ms = pool_now_ms(c->all->pool) + pause_ms;
}

static void acquit(struct checkup *c)
{
    uint64_t age_ms = oldest_age_ms(c->upstream);
    stop(c, c->stage == REPLAYING || age_ms < MAX_RACE_PAUSE_MS ? age_ms : MAX_RACE_PAUSE_MS);
}

static void on_probe(void *arg, const struct http_reply *reply)
{
    struct checkup *c = arg;
    struct upstream *u = c->upstream;
    struct error why;
    end_inquiry(&c->probe, reply);
    enum fault fault = u->pool->type->judge_probe(u, reply, &why);
    bool was_asked_for = u->health.state == HEALTH_SUSPECT || u->health.state == HEALTH_ASIDE;
    acquit(c);
    /* A probe may wait behind long generations, which have a timeout of their own. */
    bool is_silent = u->health.state == HEALTH_ASIDE && u->health.cause == FAULT_SILENT;
    if (c->pardons != u->health.pardons || fault == FAULT_OUTDATED ||
        (fault == FAULT_TIMEOUT && (u->call_count || is_silent)))
        return;
    if (!fault)
        u->proof = c->probe.serial > u->proof ? c->probe.serial : u->proof;
    upstream_report(u,
                    (struct health_event){was_asked_for || !fault ? HEALTH_PROBED : HEALTH_FAILED,
                                          fault,
                                          .retry_after_ms = http_retry_after_ms(reply->easy)},
                    fault ? why.text : NULL);
}

static void on_rival(void *arg, const struct http_reply *reply)
{
    struct checkup *c = arg;
    struct upstream *peer = c->rival.to;
    struct error why;
    uint64_t ms = end_inquiry(&c->rival, reply);
    if (peer->pool->type->judge_probe(peer, reply, &why) || reply->status >= 300) {
        stop(c, MIN_OVERDUE_MS);
    } else if (c->stage == RACING) {
        c->deadline_ms =
            c->probe.sent_ms + (ms * RACE_FACTOR > MIN_RACE_MS ? ms * RACE_FACTOR : MIN_RACE_MS);
    } else {
        stop(c, 0);
        error_set(&why, ERROR_FAILED, "it had not answered in %.1f s what a peer did in %.1f s",
                  (double)(c->held_ms + ms) / 1000, (double)ms / 1000);
        if (!health_is_out(&peer->health) && c->upstream->kept_pace_ms < c->probe.sent_ms)
            upstream_report(c->upstream, (struct health_event){HEALTH_OUTDONE, .fault = FAULT_SLOW},
                            why.text);
    }
}

/* `peer` makes it a race, and may be NULL. */
static void probe(struct checkup *c, struct upstream *peer)
{
    struct upstream *u = c->upstream;
    struct pool *pool = u->pool;
    struct http_request request;
    c->stage = peer ? RACING : PROBING;
    c->pardons = u->health.pardons;
    pool->type->write_probe(u, peer, &c->probe.body, &request);
    /* A probe that hangs must not keep out a replica that has come back meanwhile. */
    uint64_t patience_ms = MIN_PROBE_TIMEOUT_MS + (pool_now_ms(pool) - u->health.since_ms) / 4;
    if (!peer && pool->present > 1 && u->health.state == HEALTH_ASIDE &&
        patience_ms < request.timeout_ms)
        request.timeout_ms = patience_ms;
    send_inquiry(c, &c->probe, u, &request, on_probe);
    if (!peer)
        return;
    pool->type->write_probe(peer, true, &c->rival.body, &request);
    send_inquiry(c, &c->rival, peer, &request, on_rival);
}

static void lose_race(struct checkup *c)
{
    struct upstream *u = c->upstream, *peer = c->rival.to;
    struct call *oldest = upstream_oldest_call(u);
    stop(c, 0);
    if (u->health.state == HEALTH_ASIDE) {
        upstream_report(u, (struct health_event){HEALTH_PROBED, .fault = FAULT_SLOW}, NULL);
    } else if (oldest && oldest_age_ms(u) >= MIN_OVERDUE_MS) {
        struct http_request request = oldest->request;
        buf_add_span(&c->rival.body, request.body);
        request.body = buf_span(&c->rival.body);
        request.url = peer->call_url;
        request.address = peer->address;
        c->stage = REPLAYING;
        c->held_ms = oldest_age_ms(u);
        c->deadline_ms = pool_now_ms(u->pool) + c->held_ms / 2;
        send_inquiry(c, &c->rival, peer, &request, on_rival);
    }
}

static void on_listing(void *arg, const struct http_reply *reply)
{
    struct checkup *c = arg;
    struct upstream *u = c->upstream;
    uint64_t ms = end_inquiry(&c->listing, reply);
    if (reply->status && (!c->quickest_listing_ms || ms < c->quickest_listing_ms))
        c->quickest_listing_ms = ms + 1;
    c->all->lists_while_busy |= reply->status && oldest_age_ms(u) >= BUSY_MS + ms;
    if (reply->status == 200)
        u->pool->type->take_listing(u, reply->body);
}

static void list_models(struct checkup *c)
{
    struct upstream *u = c->upstream;
    struct http_request request;
    if (c->listing.transfer)
        return;
    u->pool->type->write_listing(u, &request);
    c->has_asked_peers = false;
    c->next_listing_ms = pool_now_ms(u->pool) + QUIET_MS;
    send_inquiry(c, &c->listing, u, &request, on_listing);
}

/* All are asked, since a peer with no work may be frozen too. */
static void ask_peers(struct checkup *c)
{
    const struct pool *pool = c->all->pool;
    pool_foreach (peer, pool)
        list_models(&c->all->each[peer - pool->upstreams]);
    c->has_asked_peers = true;
}

static bool was_heard_since(const struct upstream *u, const void *sent_ms)
{
    return u->health.state == HEALTH_WELL && u->heard_ms >= *(const uint64_t *)sent_ms;
}

/* Needs no peer, as it sets nothing aside. */
static void watch_for_stall(struct checkup *c, uint64_t now_ms)
{
    struct upstream *u = c->upstream;
    if (u->heard_ms < u->awaited_ms && c->listing.sent_ms < u->awaited_ms)
        list_models(c);
    if (!c->listing.transfer || u->heard_ms > c->listing.sent_ms ||
        now_ms - c->listing.sent_ms < UNANSWERED_MS + STALL_FACTOR * c->quickest_listing_ms)
        return;
    uint64_t known_ms = u->heard_ms > c->stalled_until_ms ? u->heard_ms : c->stalled_until_ms;
    u->stalled_ms += now_ms - known_ms < oldest_age_ms(u) ? now_ms - known_ms : oldest_age_ms(u);
    c->stalled_until_ms = now_ms;
}

static void listen_for(struct checkup *c, uint64_t now_ms)
{
    struct upstream *u = c->upstream;
    struct pool *pool = u->pool;
    if (c->listing.transfer && now_ms - c->listing.sent_ms >= SILENT_MS) {
        drop_inquiry(&c->listing);
        if (u->heard_ms < c->listing.sent_ms && u->health.state != HEALTH_ASIDE &&
            c->all->lists_while_busy && pool_pick(pool, was_heard_since, &c->listing.sent_ms))
            upstream_report(u, (struct health_event){HEALTH_PROBED, .fault = FAULT_SILENT},
                            "it has gone silent, while its peers answer");
    }
    watch_for_stall(c, now_ms);
    /* It may have come back with another context. */
    bool is_out = health_is_out(&u->health);
    if (!c->next_listing_ms || c->was_out != is_out || (is_out && now_ms >= c->next_listing_ms))
        list_models(c);
    c->was_out = is_out;

    if (pool->present + (u->left_ms > 0) < 2)
        return;
    bool is_quiet = oldest_age_ms(u) >= QUIET_MS && now_ms - u->heard_ms >= QUIET_MS;
    if (c->listing.transfer) {
        if (is_quiet && !c->has_asked_peers && now_ms - c->listing.sent_ms >= UNANSWERED_MS)
            ask_peers(c);
    } else if (now_ms >= c->next_listing_ms &&
               (is_quiet || (!c->all->lists_while_busy && oldest_age_ms(u) >= BUSY_MS))) {
        list_models(c);
    }
}

/* What only a peer could show, only a peer can clear. */
static bool may_return(const struct upstream *u)
{
    enum fault cause = u->health.cause;
    if (!u->health.needs_trial || FAULTS[cause].blame != BLAME_DISPUTED || cause == FAULT_SLOW)
        return true;
    return pool_has_well(u->pool) && (cause == FAULT_REJECTED || !context_is_shorter(u));
}

static void examine(struct checkup *c, uint64_t now_ms, bool may_find_slow)
{
    struct upstream *u = c->upstream;
    const struct health *health = &u->health;
    bool is_in_doubt = health->state == HEALTH_SUSPECT || health->state == HEALTH_ASIDE;
    if (c->stage != IDLE &&
        (c->pardons != health->pardons || (c->stage == PROBING && !is_in_doubt) ||
         (c->rival.transfer && health_is_out(&c->rival.to->health))))
        stop(c, 0);
    if (c->deadline_ms && now_ms >= c->deadline_ms) {
        if (c->stage == RACING)
            lose_race(c);
        else
            acquit(c);
    }
    bool must_race = !is_in_doubt || health->cause == FAULT_SLOW;
    if (c->stage != IDLE || (must_race && now_ms < c->next_race_ms))
        return;
    if (is_in_doubt) {
        if (now_ms >= health->probe_ms && (health->state == HEALTH_SUSPECT || may_return(u)))
            probe(c, must_race ? pool_pick_peer(u->pool, u) : NULL);
    } else if (may_find_slow && lags(u)) {
        struct upstream *peer = pool_pick_peer(u->pool, u);
        if (peer)
            probe(c, peer);
    }
}

static int compare_paces(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Returns how many are aside for being slow. */
static size_t measure_pace(struct checkups *all)
{
    size_t in_use = 0, untried = 0, slow = 0;
    pool_foreach (u, all->pool) {
        uint64_t age_ms = oldest_age_ms(u);
        if (!health_is_out(&u->health))
            all->paces[in_use++] = age_ms > u->slowest_ms ? age_ms : u->slowest_ms;
        untried += !health_is_out(&u->health) && !age_ms && !u->slowest_ms;
        slow += u->health.state == HEALTH_ASIDE && u->health.cause == FAULT_SLOW;
    }
    qsort(all->paces, in_use, sizeof *all->paces, compare_paces);
    /* In a large fleet, a worker may have been sent to only a few. */
    size_t first = in_use - untried >= ENOUGH_PACES ? untried : 0;
    all->pool->usual_ms = in_use ? all->paces[first + (in_use - first - 1) / 2] : 0;
    uint64_t ms = OVERDUE_FACTOR * all->pool->usual_ms;
    all->pool->overdue_ms = ms > MIN_OVERDUE_MS ? ms : MIN_OVERDUE_MS;
    return slow;
}

void checkups_tick(struct checkups *all)
{
    struct pool *pool = all->pool;
    uint64_t now_ms = pool_now_ms(pool);
    bool has_stalled = now_ms - all->last_tick_ms > STALL_MS;
    bool may_find_slow = 2 * (measure_pace(all) + 1) <= pool->present;
    all->last_tick_ms = now_ms;
    for (struct checkup *c = all->each; c < all->each + pool->count; c++) {
        const struct upstream *u = c->upstream;
        if (has_stalled || (u->left_ms && !u->call_count)) {
            stop(c, STALL_MS);
            drop_inquiry(&c->listing);
        }
        /* One that has left is watched only for silence, and only while it has work. */
        if (u->left_ms && u->call_count)
            listen_for(c, now_ms);
        else if (u->left_ms)
            c->next_listing_ms = 0;
        if (u->left_ms)
            continue;
        bool is_starved = !c->upstream->load && !pool_has_well(pool);
        upstream_report(c->upstream, (struct health_event){HEALTH_TICK, .is_starved = is_starved},
                        NULL);
        if (pool->type->write_listing)
            listen_for(c, now_ms);
        examine(c, now_ms, may_find_slow);
    }
}

struct checkups *checkups_new(struct pool *pool)
{
    struct checkups *all = mem_new(1, sizeof *all + pool->capacity * sizeof all->each[0]);
    all->pool = pool;
    all->last_tick_ms = pool_now_ms(pool);
    all->paces = mem_new(pool->capacity + 1, sizeof *all->paces);
    for (size_t i = 0; i < pool->capacity; i++)
        all->each[i] = (struct checkup){.all = all, .upstream = &pool->upstreams[i]};
    return all;
}

void checkups_free(struct checkups *all)
{
    for (struct checkup *c = all->each; c < all->each + all->pool->count; c++) {
        stop(c, 0);
        drop_inquiry(&c->listing);
    }
    free(all->paces);
    free(all);
}
