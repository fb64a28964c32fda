#include "worker/engine/remote.h"

#include <limits.h>

#include "base/list.h"

struct lane {
    struct list link;
    struct http_client *http;
    char *url;
    unsigned limit, active;
    struct list waiting;
};

struct remotes {
    struct http_client *http;
    struct list lanes;
};

struct remote_call {
    struct list link;
    struct lane *lane;
    const struct http_request *request;
    struct http_transfer *transfer; /* NULL while it waits. */
    http_done_fn on_done;
    void *arg;
};

struct remotes *remotes_new(struct http_client *http)
{
    struct remotes *remotes = mem_new(1, sizeof *remotes);
    remotes->http = http;
    list_init(&remotes->lanes);
    return remotes;
}

void remotes_free(struct remotes *remotes)
{
    list_foreach (node, &remotes->lanes) {
        struct lane *lane = CONTAINER_OF(node, struct lane, link);
        free(lane->url);
        free(lane);
    }
    free(remotes);
}

static struct lane *lane_for(struct remotes *remotes, const char *url)
{
    list_foreach (node, &remotes->lanes)
        if (strcmp(CONTAINER_OF(node, struct lane, link)->url, url) == 0)
            return CONTAINER_OF(node, struct lane, link);
    struct lane *lane = mem_new(1, sizeof *lane);
    lane->http = remotes->http;
    lane->url = mem_strdup(url);
    list_init(&lane->waiting);
    list_append(&remotes->lanes, &lane->link);
    return lane;
}

static void on_reply(void *arg, const struct http_reply *reply);

static void send_waiting(struct lane *lane)
{
    while (lane->active < lane->limit && !list_empty(&lane->waiting)) {
        struct remote_call *call = CONTAINER_OF(list_pop(&lane->waiting), struct remote_call, link);
        call->transfer = http_send(lane->http, call->request, on_reply, call);
        lane->active++;
    }
}

static void release(struct remote_call *call)
{
    struct lane *lane = call->lane;
    lane->active -= call->transfer != NULL;
    list_remove(&call->link);
    free(call);
    send_waiting(lane);
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    struct remote_call ended = *(struct remote_call *)arg;
    release(arg);
    ended.on_done(ended.arg, reply);
}

struct remote_call *remote_send(struct remotes *remotes, const struct http_request *request,
                                unsigned max_concurrent, http_done_fn on_done, void *arg)
{
    struct lane *lane = lane_for(remotes, request->url);
    lane->limit = max_concurrent ? max_concurrent : UINT_MAX;
    struct remote_call *call = mem_new(1, sizeof *call);
    *call = (struct remote_call){.lane = lane, .request = request, .on_done = on_done, .arg = arg};
    list_append(&lane->waiting, &call->link);
    send_waiting(lane);
    return call;
}

void remote_cancel(struct remote_call *call)
{
    if (call->transfer)
        http_cancel(call->transfer);
    release(call);
}
