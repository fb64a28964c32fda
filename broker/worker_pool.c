#include "broker/worker_pool.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/net/zsock.h"
#include "base/rng.h"
#include "base/text.h"
#include "broker/set_aside.h"

struct peer {
    struct seq_entry entry; /* Keyed by a hash of the route. */
    struct member member;
    struct buf route;
    struct buf report, set_aside;
};

struct worker_pool {
    struct worker_pool_options options;
    struct zsock *socket;
    struct scheduler *scheduler;
    struct seq_map peers;
    struct buf policy;   /* The encoded POLICY message. */
    struct buf replicas; /* The encoded REPLICAS message, if there is one. */
    struct buf end;      /* The encoded END message, once the run is over. */
    struct buf frame;
    struct buf join_command;
    json_t *set_aside; /* NULL when it must be merged again. */
    uint64_t malformed;
};

static uint64_t route_key(struct span route)
{
    uint64_t key = route.size;
    for (size_t i = 0; i < route.size; i++)
        key = rng_mix(key << 8 ^ key ^ (unsigned char)route.data[i]);
    return key;
}

/* A failed send means a lost connection, which the next HELLO or the lease makes good. */
static void send_to(struct worker_pool *pool, struct span route, const struct wire_message *message)
{
    buf_truncate(&pool->frame, 0);
    wire_encode(&pool->frame, message);
    zsock_send(pool->socket, route, buf_span(&pool->frame));
}

static void broadcast(struct worker_pool *pool, const struct buf *frame)
{
    list_foreach (node, &pool->peers.all)
        zsock_send(pool->socket, buf_span(&((struct peer *)seq_entry_of(node))->route),
                   buf_span(frame));
}

void worker_pool_send(struct worker_pool *pool, struct member *worker,
                      const struct wire_message *message)
{
    send_to(pool, buf_span(&CONTAINER_OF(worker, struct peer, member)->route), message);
}

static void note_set_aside(struct worker_pool *pool, struct peer *peer, struct span list)
{
    if (span_equal(list, buf_span(&peer->set_aside)))
        return;
    buf_free(&peer->set_aside);
    if (list.size)
        buf_add_span(&peer->set_aside, list);
    json_decref(pool->set_aside);
    pool->set_aside = NULL;
}

json_t *worker_pool_set_aside(struct worker_pool *pool)
{
    if (pool && !pool->set_aside) {
        pool->set_aside = json_array();
        list_foreach (node, &pool->peers.all)
            set_aside_merge(pool->set_aside,
                            buf_span(&((struct peer *)seq_entry_of(node))->set_aside));
    }
    return pool ? pool->set_aside : NULL;
}

void worker_pool_forget(struct worker_pool *pool, struct member *worker)
{
    struct peer *peer = CONTAINER_OF(worker, struct peer, member);
    seq_map_remove(&pool->peers, &peer->entry);
    buf_free(&peer->route);
    buf_free(&peer->report);
    note_set_aside(pool, peer, span_of(""));
    free(peer);
}

static void forget_all(struct worker_pool *pool)
{
    list_foreach (node, &pool->peers.all)
        worker_pool_forget(pool, &((struct peer *)seq_entry_of(node))->member);
}

static void greet(struct worker_pool *pool, struct peer *peer, struct span route,
                  const struct wire_message *hello)
{
    if (!peer && pool->peers.count == WORKER_POOL_MAX_SIZE)
        return;
    send_to(pool, route, &pool->options.welcome);
    zsock_send(pool->socket, route, buf_span(&pool->policy));
    if (pool->replicas.size)
        zsock_send(pool->socket, route, buf_span(&pool->replicas));
    if (peer)
        return;
    peer = mem_new(1, sizeof *peer);
    peer->entry.seq = route_key(route);
    buf_add_span(&peer->route, route);
    text_copy_printable(peer->member.name, sizeof peer->member.name, hello->name);
    seq_map_add(&pool->peers, &peer->entry);
    bool same_session = hello->session == pool->options.welcome.session;
    scheduler_join(pool->scheduler, &peer->member, same_session ? hello->seqs : span_of(""),
                   clock_ms());
}

static void serve(struct worker_pool *pool, struct peer *peer, struct span route,
                  const struct wire_message *message)
{
    if (message->type == WIRE_HELLO) {
        greet(pool, peer, route, message);
    } else if (!peer) {
        if (message->type != WIRE_BYE)
            send_to(pool, route, &(struct wire_message){.type = WIRE_WHO});
        return;
    } else if (message->type == WIRE_STATUS) {
        scheduler_hear(pool->scheduler, &peer->member, message, clock_ms());
        if (message->report.size) {
            buf_truncate(&peer->report, 0);
            buf_add_span(&peer->report, message->report);
            note_set_aside(pool, peer, message->set_aside);
        }
    } else if (message->type == WIRE_FATAL) {
        char reason[WIRE_MAX_TEXT_BYTES + 1];
        text_copy_printable(reason, sizeof reason, message->text);
        scheduler_fail(pool->scheduler, reason);
    } else {
        scheduler_leave(pool->scheduler, &peer->member);
    }
    pool->options.on_news(pool->options.arg);
}

/* A broker without Redis keeps only the workers that have none either. The rest hear silence and
 * look for a standby, which may have taken over. */
static void answer_idly(struct worker_pool *pool, struct peer *peer, struct span route,
                        const struct wire_message *message)
{
    if (message->type == WIRE_BYE) {
        if (peer)
            worker_pool_forget(pool, &peer->member);
    } else if (pool->end.size) {
        zsock_send(pool->socket, route, buf_span(&pool->end));
    } else if (pool->policy.size && message->trouble == TROUBLE_REDIS) {
        zsock_send(pool->socket, route, buf_span(&pool->policy));
    }
}

static void count_malformed(struct worker_pool *pool, enum wire_verdict verdict)
{
    /* At the first, second, fourth and so on, so that a flood cannot fill the log. */
    pool->malformed++;
    if (pool->malformed & (pool->malformed - 1))
        return;
    log_warning("dropped a malformed message%s (%" PRIu64 " so far)",
                verdict == WIRE_OTHER_VERSION ? " of another protocol version" : "",
                pool->malformed);
}

static void on_message(void *arg, struct span route, struct span body)
{
    struct worker_pool *pool = arg;
    struct wire_message message;
    enum wire_verdict verdict = wire_decode(&message, body);
    if (verdict != WIRE_OK || message.type > WIRE_BYE) {
        count_malformed(pool, verdict);
        /* Any answer shows a worker of another release which version is spoken here. */
        if (verdict == WIRE_OTHER_VERSION)
            send_to(pool, route, &(struct wire_message){.type = WIRE_WHO});
        return;
    }
    struct peer *peer = (struct peer *)seq_map_find(&pool->peers, route_key(route));
    if (pool->scheduler)
        serve(pool, peer, route, &message);
    else
        answer_idly(pool, peer, route, &message);
}

void worker_pool_attach(struct worker_pool *pool, struct scheduler *scheduler)
{
    pool->scheduler = scheduler;
    if (!scheduler)
        return;
    buf_free(&pool->end);
    buf_truncate(&pool->frame, 0);
    wire_encode(&pool->frame, &(struct wire_message){.type = WIRE_WHO});
    broadcast(pool, &pool->frame);
    forget_all(pool);
}

void worker_pool_set_policy(struct worker_pool *pool, int64_t generation, int64_t version,
                            struct span model, bool is_labelled)
{
    buf_truncate(&pool->frame, 0);
    wire_encode(&pool->frame, &(struct wire_message){.type = WIRE_POLICY,
                                                     .generation = (uint64_t)generation,
                                                     .version = version < 0 ? 0 : (uint64_t)version,
                                                     .text = model,
                                                     .is_labelled = is_labelled});
    if (span_equal(buf_span(&pool->frame), buf_span(&pool->policy)))
        return;
    buf_truncate(&pool->policy, 0);
    buf_add_span(&pool->policy, buf_span(&pool->frame));
    worker_pool_beat(pool);
}

void worker_pool_set_replicas(struct worker_pool *pool, struct span list)
{
    buf_truncate(&pool->replicas, 0);
    wire_encode(&pool->replicas, &(struct wire_message){.type = WIRE_REPLICAS, .list = list});
    broadcast(pool, &pool->replicas);
}

void worker_pool_beat(struct worker_pool *pool)
{
    if (pool->scheduler)
        broadcast(pool, &pool->policy);
}

void worker_pool_end(struct worker_pool *pool, bool failed, const char *reason)
{
    pool->scheduler = NULL;
    buf_truncate(&pool->end, 0);
    wire_encode(&pool->end, &(struct wire_message){
                                .type = WIRE_END, .failed = failed, .text = span_of(reason)});
    broadcast(pool, &pool->end);
}

size_t worker_pool_size(const struct worker_pool *pool)
{
    return pool->peers.count;
}

void worker_pool_visit(const struct worker_pool *pool,
                       void (*visit)(void *arg, const struct member *worker, struct span report),
                       void *arg)
{
    list_foreach (node, &pool->peers.all) {
        const struct peer *peer = (struct peer *)seq_entry_of(node);
        visit(arg, &peer->member, buf_span(&peer->report));
    }
}

uint64_t worker_pool_malformed(const struct worker_pool *pool)
{
    return pool->malformed;
}

const char *worker_pool_address(const struct worker_pool *pool)
{
    return zsock_address(pool->socket);
}

const char *worker_pool_join_command(const struct worker_pool *pool)
{
    return pool->join_command.data;
}

/* "Every interface" is no address that another machine can connect to. */
static void write_join_command(struct worker_pool *pool)
{
    const char *address = worker_pool_address(pool);
    buf_add_text(&pool->join_command, "rollq worker --broker ");
    if (text_starts_with(span_of(address), "tcp://0.0.0.0:") ||
        text_starts_with(span_of(address), "tcp://[::]:"))
        buf_printf(&pool->join_command, "tcp://BROKER_HOST%s", strrchr(address, ':'));
    else
        buf_add_text(&pool->join_command, address);
    if (pool->options.keys)
        buf_add_text(&pool->join_command, " --keys FOLDER");
}

struct worker_pool *worker_pool_open(const struct worker_pool_options *options, struct error *err)
{
    struct worker_pool *pool = mem_new(1, sizeof *pool);
    pool->options = *options;
    seq_map_init(&pool->peers);
    pool->socket = zsock_bind(options->address, options->keys, on_message, pool, err);
    if (!pool->socket) {
        worker_pool_free(pool);
        return NULL;
    }
    write_join_command(pool);
    return pool;
}

void worker_pool_free(struct worker_pool *pool)
{
    if (!pool)
        return;
    forget_all(pool);
    seq_map_free(&pool->peers);
    zsock_free(pool->socket);
    buf_free(&pool->policy);
    buf_free(&pool->replicas);
    buf_free(&pool->end);
    buf_free(&pool->frame);
    json_decref(pool->set_aside);
    buf_free(&pool->join_command);
    free(pool);
}
