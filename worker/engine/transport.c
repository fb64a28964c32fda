#include "worker/engine/transport.h"

#include "base/net/loop.h"
#include "base/net/rpc.h"

struct network {
    struct transport transport;
    struct http_client *http;
    struct timer *timer;
};

static struct http_transfer *send_request(struct transport *t, const struct http_request *request,
                                          http_done_fn on_done, void *arg)
{
    if (request->process)
        return rpc_send(request->process, request, on_done, arg);
    return http_send(((struct network *)t)->http, request, on_done, arg);
}

static void on_timer(void *arg)
{
    struct transport *t = arg;
    t->on_wake(t->arg);
}

static void wake(struct transport *t, uint64_t after_ms)
{
    timer_start(((struct network *)t)->timer, after_ms, 0);
}

static void free_network(struct transport *t)
{
    struct network *n = (struct network *)t;
    timer_free(n->timer);
    http_client_free(n->http);
    free(n);
}

struct transport *transport_new(const char *ca_file)
{
    struct network *n = mem_new(1, sizeof *n);
    n->transport = (struct transport){
        .now_ms = clock_ms, .send = send_request, .wake = wake, .free = free_network};
    n->http = http_client_new(ca_file);
    n->timer = timer_new(on_timer, n);
    return &n->transport;
}
