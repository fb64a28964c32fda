#include "broker/worker_pool.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/net/zsock.h"
#include "base/rng.h"
#include "base/text.h"

struct peer {
    struct seq_entry entry; /* Keyed by a hash of the route. */
    struct member member;
    struct buf route;
    struct buf report;
};

struct crew {
    struct crew_options options;
    struct zsock *socket;
    struct scheduler *scheduler;
    struct seq_map peers;
    struct buf policy; /* The encoded POLICY message. */
    struct buf end;    /* The encoded END message, once the run is over. */
    struct buf frame;
    struct buf join_command;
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
static void send_to(struct crew *crew, struct span route, const struct wire_message *message)
{
    buf_truncate(&crew->frame, 0);
    wire_encode(&crew->frame, message);
    zsock_send(crew->socket, route, buf_span(&crew->frame));
}

static void broadcast(struct crew *crew, const struct buf *frame)
{
    list_foreach (node, &crew->peers.all)
        zsock_send(crew->socket, buf_span(&((struct peer *)seq_entry_of(node))->route),
                   buf_span(frame));
}

void crew_send(struct crew *crew, struct member *worker, const struct wire_message *message)
{
    send_to(crew, buf_span(&CONTAINER_OF(worker, struct peer, member)->route), message);
}

void crew_forget(struct crew *crew, struct member *worker)
{
    struct peer *peer = CONTAINER_OF(worker, struct peer, member);
    seq_map_remove(&crew->peers, &peer->entry);
    buf_free(&peer->route);
    buf_free(&peer->report);
    free(peer);
}

static void forget_all(struct crew *crew)
{
    list_foreach (node, &crew->peers.all)
        crew_forget(crew, &((struct peer *)seq_entry_of(node))->member);
}

static void greet(struct crew *crew, struct peer *peer, struct span route,
                  const struct wire_message *hello)
{
    if (!peer && crew->peers.count == CREW_MAX_WORKERS)
        return;
    send_to(crew, route, &crew->options.welcome);
    zsock_send(crew->socket, route, buf_span(&crew->policy));
    if (peer)
        return;
    peer = mem_new(1, sizeof *peer);
    peer->entry.seq = route_key(route);
    buf_add_span(&peer->route, route);
    text_copy_printable(peer->member.name, sizeof peer->member.name, hello->name);
    seq_map_add(&crew->peers, &peer->entry);
    bool same_session = hello->session == crew->options.welcome.session;
    scheduler_join(crew->scheduler, &peer->member, same_session ? hello->seqs : span_of(""),
                   clock_ms());
}

static void serve(struct crew *crew, struct peer *peer, struct span route,
                  const struct wire_message *message)
{
    if (message->type == WIRE_HELLO) {
        greet(crew, peer, route, message);
    } else if (!peer) {
        if (message->type != WIRE_BYE)
            send_to(crew, route, &(struct wire_message){.type = WIRE_WHO});
        return;
    } else if (message->type == WIRE_STATUS) {
        member_hear(&peer->member, message, clock_ms());
        if (message->report.size) {
            buf_truncate(&peer->report, 0);
            buf_add_span(&peer->report, message->report);
        }
    } else if (message->type == WIRE_FATAL) {
        char reason[WIRE_MAX_TEXT_BYTES + 1];
        text_copy_printable(reason, sizeof reason, message->text);
        scheduler_fail(crew->scheduler, reason);
    } else {
        scheduler_leave(crew->scheduler, &peer->member);
    }
    crew->options.on_news(crew->options.arg);
}

/* A broker without Redis keeps only the workers that have none either. The rest hear silence and
 * look for a standby, which may have taken over. */
static void answer_idly(struct crew *crew, struct peer *peer, struct span route,
                        const struct wire_message *message)
{
    if (message->type == WIRE_BYE) {
        if (peer)
            crew_forget(crew, &peer->member);
    } else if (crew->end.size) {
        zsock_send(crew->socket, route, buf_span(&crew->end));
    } else if (crew->policy.size && message->trouble == TROUBLE_REDIS) {
        zsock_send(crew->socket, route, buf_span(&crew->policy));
    }
}

static void count_malformed(struct crew *crew, enum wire_verdict verdict)
{
    /* At the first, second, fourth and so on, so that a flood cannot fill the log. */
    crew->malformed++;
    if (crew->malformed & (crew->malformed - 1))
        return;
    log_warning("dropped a malformed message%s (%" PRIu64 " so far)",
                verdict == WIRE_OTHER_VERSION ? " of another protocol version" : "",
                crew->malformed);
}

static void on_message(void *arg, struct span route, struct span body)
{
    struct crew *crew = arg;
    struct wire_message message;
    enum wire_verdict verdict = wire_decode(&message, body);
    if (verdict != WIRE_OK || message.type > WIRE_BYE) {
        count_malformed(crew, verdict);
        /* Any answer shows a worker of another release which version is spoken here. */
        if (verdict == WIRE_OTHER_VERSION)
            send_to(crew, route, &(struct wire_message){.type = WIRE_WHO});
        return;
    }
    struct peer *peer = (struct peer *)seq_map_find(&crew->peers, route_key(route));
    if (crew->scheduler)
        serve(crew, peer, route, &message);
    else
        answer_idly(crew, peer, route, &message);
}

void crew_attach(struct crew *crew, struct scheduler *scheduler)
{
    crew->scheduler = scheduler;
    if (!scheduler)
        return;
    buf_free(&crew->end);
    buf_truncate(&crew->frame, 0);
    wire_encode(&crew->frame, &(struct wire_message){.type = WIRE_WHO});
    broadcast(crew, &crew->frame);
    forget_all(crew);
}

void crew_set_policy(struct crew *crew, int64_t generation, int64_t version, struct span model)
{
    buf_truncate(&crew->frame, 0);
    wire_encode(&crew->frame, &(struct wire_message){.type = WIRE_POLICY,
                                                     .generation = (uint64_t)generation,
                                                     .version = version < 0 ? 0 : (uint64_t)version,
                                                     .text = model});
    if (span_equal(buf_span(&crew->frame), buf_span(&crew->policy)))
        return;
    buf_truncate(&crew->policy, 0);
    buf_add_span(&crew->policy, buf_span(&crew->frame));
    crew_beat(crew);
}

void crew_beat(struct crew *crew)
{
    if (crew->scheduler)
        broadcast(crew, &crew->policy);
}

void crew_end(struct crew *crew, bool failed, const char *reason)
{
    crew->scheduler = NULL;
    buf_truncate(&crew->end, 0);
    wire_encode(&crew->end, &(struct wire_message){
                                .type = WIRE_END, .failed = failed, .text = span_of(reason)});
    broadcast(crew, &crew->end);
}

size_t crew_size(const struct crew *crew)
{
    return crew->peers.count;
}

void crew_visit(const struct crew *crew,
                void (*visit)(void *arg, const struct member *worker, struct span report),
                void *arg)
{
    list_foreach (node, &crew->peers.all) {
        const struct peer *peer = (struct peer *)seq_entry_of(node);
        visit(arg, &peer->member, buf_span(&peer->report));
    }
}

uint64_t crew_malformed(const struct crew *crew)
{
    return crew->malformed;
}

const char *crew_address(const struct crew *crew)
{
    return zsock_address(crew->socket);
}

const char *crew_join_command(const struct crew *crew)
{
    return crew->join_command.data;
}

/* "Every interface" is no address that another machine can connect to. */
static void write_join_command(struct crew *crew)
{
    const char *address = crew_address(crew);
    buf_add_text(&crew->join_command, "rollq worker --broker ");
    if (text_starts_with(span_of(address), "tcp://0.0.0.0:") ||
        text_starts_with(span_of(address), "tcp://[::]:"))
        buf_printf(&crew->join_command, "tcp://BROKER_HOST%s", strrchr(address, ':'));
    else
        buf_add_text(&crew->join_command, address);
    if (crew->options.keys)
        buf_add_text(&crew->join_command, " --keys FOLDER");
}

struct crew *crew_open(const struct crew_options *options, struct error *err)
{
    struct crew *crew = mem_new(1, sizeof *crew);
    crew->options = *options;
    seq_map_init(&crew->peers);
    crew->socket = zsock_bind(options->address, options->keys, on_message, crew, err);
    if (!crew->socket) {
        crew_free(crew);
        return NULL;
    }
    write_join_command(crew);
    return crew;
}

void crew_free(struct crew *crew)
{
    if (!crew)
        return;
    forget_all(crew);
    seq_map_free(&crew->peers);
    zsock_free(crew->socket);
    buf_free(&crew->policy);
    buf_free(&crew->end);
    buf_free(&crew->frame);
    buf_free(&crew->join_command);
    free(crew);
}
