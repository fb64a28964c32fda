#include "base/net/httpd.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/list.h"
#include "base/log.h"
#include "base/net/lookup.h"
#include "base/net/loop.h"
#include "base/text.h"

enum { MIN_CONNECTIONS = 4, BACKLOG = 65535, STARVED_PAUSE_MS = 100, GRACE_MS = 250 };

struct httpd {
    struct MHD_Daemon *daemon;
    uv_poll_t *poll;     /* On the daemon's epoll descriptor. */
    uv_idle_t *busy;     /* Runs while the daemon has work that no event will announce. */
    struct timer *timer; /* For the next idle connection to expire. */
    struct list suspended;
    struct list clients; /* That it is waiting for, the longest first. */
    unsigned client_count;
    bool is_starved, has_warned;
    bool needs_room, is_making_room; /* Both until a connection ends. */
    struct httpd_limits limits;
    httpd_handler_fn handler;
    void *arg;
    char *url;
    const char *const *headers;
};

struct client {
    struct list link;
    int fd;
    bool is_owed_reply;
    uint64_t waiting_since_ms;
};

struct exchange {
    struct httpd_request request; /* First, so that the two convert. */
    struct httpd *server;
    struct MHD_Connection *connection;
    struct list suspended;
    struct buf body;
    bool too_large;
    bool handled;
    unsigned status;
    struct MHD_Response *response;
};

static void on_busy(uv_idle_t *handle);
static void on_readable(uv_poll_t *handle, int status, int events);

/* With no descriptor free the daemon stops accepting until a connection ends. If it has none, it
 * tries again at once, for ever. */
static bool pause_if_starved(struct httpd *server)
{
    bool is_starved = !server->client_count && loop_is_out_of_files();
    if (is_starved && !server->has_warned)
        log_warning("%s cannot take a connection: too many files are open; raise `ulimit -n`",
                    server->url);
    server->has_warned |= is_starved;
    if (is_starved) {
        uv_poll_stop(server->poll);
        timer_start(server->timer, STARVED_PAUSE_MS, 0);
    } else if (server->is_starved) {
        uv_poll_start(server->poll, UV_READABLE, on_readable);
    }
    server->is_starved = is_starved;
    return is_starved;
}

/* The daemon then closes it, as if the client had gone. What has been sent still arrives. */
static void hang_up(struct httpd *server, struct client *c)
{
    list_remove(&c->link);
    shutdown(c->fd, SHUT_RDWR);
    server->is_making_room = true;
}

static bool is_idle(const struct client *c)
{
    int unread = 0;
    return clock_ms() - c->waiting_since_ms >= GRACE_MS ||
           (!c->is_owed_reply && ioctl(c->fd, FIONREAD, &unread) == 0 && !unread);
}

/* Returns false if room is needed, and every client is at work for now. */
static bool make_room(struct httpd *server)
{
    server->needs_room |= server->client_count >= server->limits.max_connections ||
                          (server->client_count && loop_is_out_of_files());
    list_foreach (node, &server->clients) {
        if (!server->needs_room || server->is_making_room)
            break;
        if (is_idle(CONTAINER_OF(node, struct client, link)))
            hang_up(server, CONTAINER_OF(node, struct client, link));
    }
    return !server->needs_room || server->is_making_room;
}

static void serve(void *arg)
{
    struct httpd *server = arg;
    uv_idle_stop(server->busy);
    if (pause_if_starved(server))
        return;
    MHD_run(server->daemon);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    bool is_timed = MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES;
    /* Before libuv 1.45, a timer that keeps restarting at 0 starves all I/O. Room is made only
     * afterwards, as a request that has been read and not yet handled looks idle. */
    if (is_timed && !wait_ms)
        uv_idle_start(server->busy, on_busy);
    else if (!make_room(server) && (!is_timed || wait_ms > GRACE_MS))
        timer_start(server->timer, GRACE_MS, 0);
    else if (is_timed)
        timer_start(server->timer, wait_ms, 0);
    else
        timer_stop(server->timer);
}

static void on_busy(uv_idle_t *handle)
{
    serve(handle->data);
}

static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    serve(handle->data);
}

static struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void wait_for(struct httpd *server, struct client *c, bool is_owed_reply)
{
    c->is_owed_reply = is_owed_reply;
    c->waiting_since_ms = clock_ms();
    list_append(&server->clients, &c->link);
}

static void on_connection(void *arg, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    struct httpd *server = arg;
    struct client *c = *context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = c = mem_new(1, sizeof *c);
        c->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        server->client_count++;
        wait_for(server, c, false);
        return;
    }
    server->client_count--;
    server->needs_room = server->is_making_room = false;
    list_remove(&c->link);
    free(c);
    /* A daemon that was full listens again only when it is next run. */
    uv_idle_start(server->busy, on_busy);
}

static void resume(struct exchange *x)
{
    list_remove(&x->suspended);
    MHD_resume_connection(x->connection);
    uv_idle_start(x->server->busy, on_busy);
}

void httpd_set_headers(struct httpd *server, const char *const *headers)
{
    server->headers = headers;
}

const char *httpd_header(const struct httpd_request *request, const char *name)
{
    const struct exchange *x = (const struct exchange *)request;
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

const char *httpd_query(const struct httpd_request *request, const char *name)
{
    const struct exchange *x = (const struct exchange *)request;
    return MHD_lookup_connection_value(x->connection, MHD_GET_ARGUMENT_KIND, name);
}

void httpd_reply(struct httpd_request *request, unsigned status, const char *content_type,
                 struct buf *body)
{
    struct exchange *x = (struct exchange *)request;
    x->status = status;
    x->response =
        mem_check(MHD_create_response_from_buffer_with_free_callback(body->size, body->data, free));
    *body = (struct buf){0};
    wait_for(x->server, client_of(x->connection), true);
    MHD_add_response_header(x->response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(x->response, "X-Content-Type-Options", "nosniff");
    for (const char *const *header = x->server->headers; header && *header; header += 2)
        MHD_add_response_header(x->response, header[0], header[1]);
    if (!list_empty(&x->suspended))
        resume(x);
}

void httpd_reply_text(struct httpd_request *request, unsigned status, const char *text)
{
    struct buf body = {0};
    buf_add_text(&body, text);
    httpd_reply(request, status, "text/plain; charset=utf-8", &body);
}

/* An oversized body is read to its end and dropped: a client that is still sending would see an
 * early refusal as a broken connection. */
static void receive(struct exchange *x, struct span part)
{
    x->too_large |= part.size > x->server->limits.max_body_bytes - x->body.size;
    if (!x->too_large)
        buf_add_span(&x->body, part);
}

static void handle(struct exchange *x)
{
    x->handled = true;
    list_remove(&client_of(x->connection)->link);
    x->request.body = buf_span(&x->body);
    if (x->too_large) {
        char *text = mem_printf("The body is over %zu bytes.\n", x->server->limits.max_body_bytes);
        httpd_reply_text(&x->request, MHD_HTTP_CONTENT_TOO_LARGE, text);
        free(text);
    } else {
        x->server->handler(x->server->arg, &x->request);
    }
    if (!x->response) {
        list_append(&x->server->suspended, &x->suspended);
        MHD_suspend_connection(x->connection);
    }
}

/* Called for the headers, for each part of the body, at its end, and again after resuming. */
static enum MHD_Result on_request(void *arg, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *part,
                                  size_t *part_size, void **state)
{
    (void)version;
    struct exchange *x = *state;
    if (!x) {
        *state = x = mem_new(1, sizeof *x);
        x->request = (struct httpd_request){.method = method, .path = path};
        x->server = arg;
        x->connection = connection;
        list_init(&x->suspended);
        return MHD_YES;
    }
    if (*part_size) {
        receive(x, (struct span){part, *part_size});
        *part_size = 0;
        return MHD_YES;
    }
    if (!x->handled)
        handle(x);
    if (x->response)
        return MHD_queue_response(connection, x->status, x->response);
    return list_empty(&x->suspended) ? MHD_NO : MHD_YES;
}

static void on_request_end(void *arg, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode why)
{
    struct exchange *x = *state;
    if (!x)
        return;
    struct httpd *server = arg;
    if (why == MHD_REQUEST_TERMINATED_COMPLETED_OK) {
        client_of(connection)->is_owed_reply = false;
        if (server->client_count >= server->limits.max_connections)
            hang_up(server, client_of(connection));
    }
    if (x->response)
        MHD_destroy_response(x->response);
    buf_free(&x->body);
    free(x);
    *state = NULL;
}

static struct addrinfo *resolve(const char *address, struct error *err)
{
    const char *colon = strrchr(address, ':');
    int64_t port;
    if (!colon || strchr(address, '/') || !text_to_int(span_of(colon + 1), &port) || port < 0 ||
        port > UINT16_MAX) {
        error_set(err, ERROR_INVALID, "\"%s\" is not HOST:PORT, such as 127.0.0.1:8000", address);
        return NULL;
    }
    struct span host = {address, (size_t)(colon - address)};
    if (text_starts_with(host, "[") && text_ends_with(host, "]"))
        host = span_slice(host, 1, host.size - 1);
    if (span_is(host, "::") && !lookup_has_ipv6())
        host = span_of("0.0.0.0");
    char *name = span_dup(host.size ? host : span_of("127.0.0.1"));
    struct addrinfo *found = NULL;
    int failure =
        getaddrinfo(name, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        error_set(err, ERROR_INVALID, "cannot listen on %s: %s; check the host", address,
                  gai_strerror(failure));
    free(name);
    return found;
}

/* libmicrohttpd can bind for itself, but does not say why it failed. Returns -1 on failure. */
static int listen_on(const char *address, struct error *err)
{
    struct addrinfo *found = resolve(address, err);
    if (!found)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Whatever the system's default, [::] takes IPv4 too. */
    if (fd >= 0 && found->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, BACKLOG) != 0) {
        error_set(err, ERROR_FAILED, "cannot listen on %s: %s; %s", address, strerror(errno),
                  errno == EADDRINUSE ? "stop the program that holds the port, or choose another"
                                      : "choose another address");
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(found);
    return fd;
}

static char *url_of(int fd)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(fd, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return mem_printf(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

static void join_loop(struct httpd *server)
{
    server->timer = timer_new(serve, server);
    server->busy = mem_new(1, sizeof *server->busy);
    uv_idle_init(uv_default_loop(), server->busy);
    server->poll = mem_new(1, sizeof *server->poll);
    uv_poll_init(uv_default_loop(), server->poll,
                 MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    server->poll->data = server->busy->data = server;
    uv_poll_start(server->poll, UV_READABLE, on_readable);
}

static struct httpd_limits within_file_limit(struct httpd_limits limits)
{
    uint64_t share = loop_raise_file_limit() * limits.file_percent / 100;
    if (share < limits.max_connections)
        limits.max_connections = share > MIN_CONNECTIONS ? (unsigned)share : MIN_CONNECTIONS;
    return limits;
}

struct httpd *httpd_new(const char *address, struct httpd_limits limits, httpd_handler_fn handler,
                        void *arg, struct error *err)
{
    int fd = listen_on(address, err);
    if (fd < 0)
        return NULL;
    struct httpd *server = mem_new(1, sizeof *server);
    *server = (struct httpd){.limits = within_file_limit(limits), .handler = handler, .arg = arg};
    list_init(&server->suspended);
    list_init(&server->clients);
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, server->limits.max_connections, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, limits.idle_seconds, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_request_end, server},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_END, 0, NULL},
    };
    server->daemon =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request,
                         server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->daemon) {
        error_set(err, ERROR_FAILED, "cannot serve HTTP on %s: %s", address, strerror(errno));
        free(server);
        return NULL;
    }
    server->url = url_of(fd);
    join_loop(server);
    return server;
}

const char *httpd_url(const struct httpd *server)
{
    return server->url;
}

void httpd_free(struct httpd *server)
{
    if (!server)
        return;
    /* The daemon aborts if it is stopped with a connection suspended. */
    list_foreach (node, &server->suspended)
        resume(CONTAINER_OF(node, struct exchange, suspended));
    loop_close_and_free(server->poll);
    MHD_stop_daemon(server->daemon);
    loop_close_and_free(server->busy);
    timer_free(server->timer);
    free(server->url);
    free(server);
}
