#include "base/net/zsock.h"

#include <errno.h>
#include <zmq.h>

#include "base/log.h"
#include "base/net/lookup.h"
#include "base/net/loop.h"
#include "base/text.h"

enum { MESSAGES_PER_TURN = 512, MAX_FRAMES = 8, LINGER_MS = 500, REFUSAL_LOG_MS = 10000 };
enum { FILE_CHECK_MS = 1000, FILE_LOG_MS = 60000, LOOKUP_PAUSE_MS = 1000 };

struct frames {
    zmq_msg_t parts[MAX_FRAMES];
    size_t count;
};

struct zsock {
    /* ZeroMQ's descriptor signals edges, and a send can swallow one. So after a send or a partial
     * read the socket is looked at again, on the next turn. First, for loop_close_and_free. */
    uv_idle_t second_look;
    uv_poll_t *watcher;
    void *context; /* NULL on the gate, which shares its owner's. */
    void *socket;
    void (*on_frames)(struct zsock *s, struct frames *frames);
    bool routed;
    struct zsock *gate;        /* Answers ZeroMQ's question whether to admit a key. */
    struct lookup *lookup;     /* Of the peer's name, while it is under way. */
    struct timer *next_lookup; /* A name may appear only once its broker runs. */
    const struct curve_keys *keys;
    uint64_t next_refusal_log_ms;
    struct timer *file_check; /* Of a listener. */
    zsock_message_fn on_message;
    void *arg;
    char address[256];
};

static struct span frame_at(struct frames *frames, size_t index)
{
    if (index >= frames->count)
        return span_of("");
    return (struct span){zmq_msg_data(&frames->parts[index]), zmq_msg_size(&frames->parts[index])};
}

/* Frames past MAX_FRAMES overwrite the last. */
static bool receive(struct zsock *s, struct frames *frames)
{
    frames->count = 0;
    for (bool more = true; more;) {
        if (frames->count < MAX_FRAMES)
            zmq_msg_init(&frames->parts[frames->count++]);
        zmq_msg_t *part = &frames->parts[frames->count - 1];
        if (zmq_msg_recv(part, s->socket, ZMQ_DONTWAIT) < 0)
            return false;
        more = zmq_msg_more(part);
    }
    return true;
}

static void on_second_look(uv_idle_t *handle);

static void drain(struct zsock *s)
{
    for (int i = 0; i < MESSAGES_PER_TURN && s->socket; i++) {
        struct frames frames;
        bool received = receive(s, &frames);
        bool exhausted = !received && errno != EINTR;
        if (received)
            s->on_frames(s, &frames);
        for (size_t part = 0; part < frames.count; part++)
            zmq_msg_close(&frames.parts[part]);
        if (exhausted) {
            uv_idle_stop(&s->second_look);
            return;
        }
    }
    if (s->socket)
        uv_idle_start(&s->second_look, on_second_look);
}

static void on_second_look(uv_idle_t *handle)
{
    drain((struct zsock *)handle);
}

static void on_signalled(uv_poll_t *watcher, int status, int events)
{
    (void)status;
    (void)events;
    drain(watcher->data);
}

static void pass_message(struct zsock *s, struct frames *frames)
{
    size_t body_at = s->routed;
    struct span none = span_of("");
    s->on_message(s->arg, s->routed ? frame_at(frames, 0) : none,
                  frames->count == body_at + 1 ? frame_at(frames, body_at) : none);
}

/* The ZeroMQ Authentication Protocol, RFC 27. */
static void judge_key(struct zsock *gate, struct frames *request)
{
    enum { REQUEST_ID = 1, PEER_ADDRESS = 3, PEER_KEY = 6 };
    bool known = curve_knows_peer(gate->keys, frame_at(request, PEER_KEY));
    if (!known && clock_ms() >= gate->next_refusal_log_ms) {
        gate->next_refusal_log_ms = clock_ms() + REFUSAL_LOG_MS;
        log_warning("refused a connection from %.*s: its key is not among the worker keys",
                    SPAN_ARGS(frame_at(request, PEER_ADDRESS)));
    }
    struct span none = span_of("");
    struct span reply[] = {span_of("1.0"),
                           frame_at(request, REQUEST_ID),
                           span_of(known ? "200" : "400"),
                           none,
                           none,
                           none};
    for (size_t i = 0; i < COUNT_OF(reply); i++)
        zmq_send(gate->socket, reply[i].data, reply[i].size,
                 i + 1 < COUNT_OF(reply) ? ZMQ_SNDMORE : 0);
}

static bool set_int(struct zsock *s, int option, int value)
{
    return zmq_setsockopt(s->socket, option, &value, sizeof value) == 0;
}

static bool set_key(struct zsock *s, int option, const uint8_t *key)
{
    return zmq_setsockopt(s->socket, option, key, CURVE_KEY_BYTES) == 0;
}

static struct zsock *open_socket(void *context, int type,
                                 void (*on_frames)(struct zsock *, struct frames *))
{
    struct zsock *s = mem_new(1, sizeof *s);
    s->socket = mem_check(zmq_socket(context, type));
    s->on_frames = on_frames;
    int fd;
    size_t fd_size = sizeof fd;
    zmq_getsockopt(s->socket, ZMQ_FD, &fd, &fd_size);
    s->watcher = mem_new(1, sizeof *s->watcher);
    uv_poll_init(uv_default_loop(), s->watcher, fd);
    s->watcher->data = s;
    uv_poll_start(s->watcher, UV_READABLE, on_signalled);
    uv_idle_init(uv_default_loop(), &s->second_look);
    uv_idle_start(&s->second_look, on_second_look);
    return s;
}

static struct zsock *open_endpoint(int type, const char *address, zsock_message_fn on_message,
                                   void *arg)
{
    void *context = mem_check(zmq_ctx_new());
    struct zsock *s = open_socket(context, type, pass_message);
    s->context = context;
    s->routed = type == ZMQ_ROUTER;
    s->on_message = on_message;
    s->arg = arg;
    text_copy_printable(s->address, sizeof s->address, span_of(address));
    int64_t max_bytes = ZSOCK_MAX_MESSAGE_BYTES;
    zmq_setsockopt(s->socket, ZMQ_MAXMSGSIZE, &max_bytes, sizeof max_bytes);
    set_int(s, ZMQ_SNDHWM, ZSOCK_MAX_QUEUED_MESSAGES);
    set_int(s, ZMQ_LINGER, LINGER_MS);
    return s;
}

static struct zsock *refuse_address(struct zsock *s, const char *verb, struct error *err)
{
    if (errno == EADDRINUSE)
        error_set(err, ERROR_FAILED,
                  "cannot %s %s: the address is in use; stop what is using it, or choose "
                  "another with --bind",
                  verb, s->address);
    else
        error_set(err, ERROR_INVALID, "cannot %s \"%s\": %s; write it like tcp://127.0.0.1:5570",
                  verb, s->address, zmq_strerror(errno));
    zsock_free(s);
    return NULL;
}

static struct zsock *refuse_unsecured(struct zsock *s, struct error *err)
{
    error_set(err, ERROR_FAILED,
              "cannot secure %s: %s; use a ZeroMQ library that was built with CURVE", s->address,
              zmq_strerror(errno));
    zsock_free(s);
    return NULL;
}

/* Without the gate, ZeroMQ would encrypt but admit any key. */
static bool secure_listener(struct zsock *s, const struct curve_keys *keys)
{
    s->gate = open_socket(s->context, ZMQ_REP, judge_key);
    s->gate->keys = keys;
    set_int(s->gate, ZMQ_LINGER, 0);
    return zmq_bind(s->gate->socket, "inproc://zeromq.zap.01") == 0 &&
           set_int(s, ZMQ_CURVE_SERVER, 1) && set_key(s, ZMQ_CURVE_SECRETKEY, keys->secret);
}

static bool secure_connection(struct zsock *s, const struct curve_keys *keys)
{
    return set_key(s, ZMQ_CURVE_SERVERKEY, keys->peers[0]) &&
           set_key(s, ZMQ_CURVE_PUBLICKEY, keys->public) &&
           set_key(s, ZMQ_CURVE_SECRETKEY, keys->secret);
}

/* ZeroMQ resolves names when it connects, but not when it binds. The caller frees the result. */
static char *bindable(const char *address)
{
    if (text_starts_with(span_of(address), "tcp://localhost:"))
        return mem_printf("tcp://127.0.0.1%s", strrchr(address, ':'));
    if (text_starts_with(span_of(address), "tcp://[::]:") && !lookup_has_ipv6())
        return mem_printf("tcp://0.0.0.0%s", strrchr(address, ':'));
    return mem_strdup(address);
}

/* ZeroMQ keeps trying to accept, and says nothing. */
static void check_files(void *arg)
{
    struct zsock *s = arg;
    bool is_out = loop_is_out_of_files();
    if (is_out)
        log_warning("%s cannot take a connection: too many files are open; raise `ulimit -n`",
                    s->address);
    timer_start(s->file_check, is_out ? FILE_LOG_MS : FILE_CHECK_MS, 0);
}

struct zsock *zsock_bind(const char *address, const struct curve_keys *keys,
                         zsock_message_fn on_message, void *arg, struct error *err)
{
    struct zsock *s = open_endpoint(ZMQ_ROUTER, address, on_message, arg);
    set_int(s, ZMQ_ROUTER_MANDATORY, 1);
    set_int(s, ZMQ_BACKLOG, 4096);
    if (keys && !secure_listener(s, keys))
        return refuse_unsecured(s, err);
    char *numeric = bindable(address);
    set_int(s, ZMQ_IPV6, strchr(numeric, '[') != NULL);
    bool bound = zmq_bind(s->socket, numeric) == 0;
    free(numeric);
    if (!bound)
        return refuse_address(s, "listen on", err);
    size_t size = sizeof s->address;
    zmq_getsockopt(s->socket, ZMQ_LAST_ENDPOINT, s->address, &size);
    s->file_check = timer_new(check_files, s);
    timer_start(s->file_check, FILE_CHECK_MS, 0);
    return s;
}

static void on_peer_found(void *arg, const char *const *addresses, size_t count,
                          __attribute__((unused)) const char *failure)
{
    struct zsock *s = arg;
    s->lookup = NULL;
    if (!count)
        timer_start(s->next_lookup, LOOKUP_PAUSE_MS, 0);
    if (!count || !strchr(addresses[0], ':'))
        return;
    zmq_disconnect(s->socket, s->address);
    set_int(s, ZMQ_IPV6, 1);
    zmq_connect(s->socket, s->address);
    uv_idle_start(&s->second_look, on_second_look);
}

/* With IPv6 on, ZeroMQ tries only that address of a name, and would miss a peer on 0.0.0.0. So it
 * is turned on only for a name that has no other. */
static void look_up_peer(void *arg)
{
    static const char TCP[] = "tcp://";
    struct zsock *s = arg;
    struct span address = span_of(s->address);
    size_t colon = text_find_last(address, ":");
    if (!text_starts_with(address, TCP) || strchr(s->address, '[') || colon < strlen(TCP))
        return;
    char *host = span_dup(span_slice(address, strlen(TCP), colon));
    if (uv_inet_pton(AF_INET, host, &(struct in_addr){0}) != 0)
        s->lookup = lookup_start(host, on_peer_found, s);
    free(host);
}

struct zsock *zsock_connect(const char *address, const struct curve_keys *keys,
                            zsock_message_fn on_message, void *arg, struct error *err)
{
    struct zsock *s = open_endpoint(ZMQ_DEALER, address, on_message, arg);
    /* Nothing is queued for an absent peer, so a new one never hears old news. */
    set_int(s, ZMQ_IMMEDIATE, 1);
    set_int(s, ZMQ_IPV6, strchr(address, '[') != NULL);
    if (keys && !secure_connection(s, keys))
        return refuse_unsecured(s, err);
    if (zmq_connect(s->socket, address) != 0)
        return refuse_address(s, "connect to", err);
    s->next_lookup = timer_new(look_up_peer, s);
    look_up_peer(s);
    return s;
}

void zsock_free(struct zsock *s)
{
    if (!s)
        return;
    lookup_cancel(s->lookup);
    loop_close_and_free(s->watcher);
    timer_free(s->file_check);
    timer_free(s->next_lookup);
    zmq_close(s->socket);
    s->socket = NULL;
    zsock_free(s->gate);
    while (s->context && zmq_ctx_term(s->context) != 0 && errno == EINTR)
        continue;
    loop_close_and_free(s);
}

bool zsock_send(struct zsock *s, struct span route, struct span body)
{
    uv_idle_start(&s->second_look, on_second_look);
    if (s->routed && zmq_send(s->socket, route.data, route.size, ZMQ_DONTWAIT | ZMQ_SNDMORE) < 0)
        return false;
    return zmq_send(s->socket, body.data, body.size, ZMQ_DONTWAIT) >= 0;
}

const char *zsock_address(const struct zsock *s)
{
    return s->address;
}

bool zsock_is_local(const char *address)
{
    static const char *const PREFIXES[] = {"ipc://",
                                           "tcp://localhost:", "tcp://[::1]:", "tcp://127."};
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        if (text_starts_with(span_of(address), PREFIXES[i]))
            return true;
    return false;
}
