/* libcurl scans a multi handle's whole connection cache for each new transfer, so transfers are
 * spread over many small multi handles. They start a few at a time, so that a burst of thousands
 * does not hold the loop and starve heartbeats.
 *
 * Many replies that never end would each grow to their limit. So once the replies that are arriving
 * hold MAX_ARRIVING_BYTES, large ones go on one at a time. */
#include "base/net/http.h"

#include <curl/curl.h>

#include "base/list.h"
#include "base/net/loop.h"
#include "base/net/proxy.h"
#include "base/net/socket_set.h"
#include "base/net/trust.h"

enum {
    SHARD_TRANSFERS = 64,
    STARTS_PER_TURN = 256,
    CONNECT_TIMEOUT_MS = 10000,
    /* A balancer picks a server for each connection, so new servers get work only from new ones. */
    REUSE_CONNECTION_S = 300,
    UPLOAD_BUFFER_BYTES = 16 * 1024,
    MAX_SPARE_TRANSFERS = 256,
    MAX_SPARE_BODIES = 16,
    LARGE_BODY_BYTES = 1 << 20,
    MAX_ARRIVING_BYTES = 256 << 20,
};

struct shard {
    struct http_client *client;
    CURLM *multi;
    struct timer *timer;
    size_t active;
};

struct transfer {
    struct http_transfer handle;
    struct list link; /* In `waiting` before it starts, then perhaps `paused`, then `spare`. */
    struct http_client *client;
    struct shard *shard; /* NULL until it starts. */
    CURL *easy;
    struct curl_slist *headers, *connect_to;
    struct buf body;
    size_t max_reply_bytes;
    bool too_large;
    http_done_fn on_done;
    void *arg;
};

struct http_client {
    uv_idle_t starter; /* First, for loop_close_and_free. */
    char *ca_file;
    struct socket_set *sockets;
    struct shard **shards;
    size_t shard_count;
    struct list waiting;
    struct list paused;
    struct transfer *unpaused; /* The one that may go on beyond MAX_ARRIVING_BYTES. */
    size_t arriving_bytes;
    struct list spare;
    size_t spare_count;
    /* Few replies arrive at any one moment, so a few warm buffers serve all transfers. */
    struct buf spare_bodies[MAX_SPARE_BODIES];
    size_t spare_body_count;
};

static void free_transfer(struct transfer *t)
{
    curl_easy_cleanup(t->easy);
    free(t);
}

static void recycle(struct transfer *t)
{
    struct http_client *client = t->client;
    if (t->body.data && t->body.capacity <= LARGE_BODY_BYTES &&
        client->spare_body_count < MAX_SPARE_BODIES) {
        buf_truncate(&t->body, 0);
        client->spare_bodies[client->spare_body_count++] = t->body;
        t->body = (struct buf){0};
    }
    buf_free(&t->body);
    curl_slist_free_all(t->headers);
    curl_slist_free_all(t->connect_to);
    t->headers = t->connect_to = NULL;
    if (client->spare_count == MAX_SPARE_TRANSFERS) {
        free_transfer(t);
        return;
    }
    client->spare_count++;
    list_append(&client->spare, &t->link);
}

static void start_waiting(uv_idle_t *handle);

static void detach(struct transfer *t)
{
    struct http_client *client = t->client;
    list_remove(&t->link);
    client->arriving_bytes -= t->body.size;
    if (client->unpaused == t) {
        client->unpaused = NULL;
        for (struct list *node; (node = list_pop(&client->paused));)
            list_append(&client->waiting, node);
        uv_idle_start(&client->starter, start_waiting);
    }
    if (t->shard) {
        curl_multi_remove_handle(t->shard->multi, t->easy);
        t->shard->active--;
        t->shard = NULL;
    }
}

static void cancel(struct http_transfer *handle)
{
    struct transfer *transfer = (struct transfer *)handle;
    detach(transfer);
    recycle(transfer);
}

static void complete(struct transfer *t, CURLcode result)
{
    detach(t);
    memset(buf_reserve(&t->body, HTTP_BODY_PADDING), 0, HTTP_BODY_PADDING);
    struct http_reply reply = {.body = buf_span(&t->body),
                               .easy = t->easy,
                               .proxy_variable = proxy_variable_used(t->easy)};
    if (result == CURLE_OK) {
        curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &reply.status);
    } else {
        reply.too_large = t->too_large;
        reply.failure =
            t->too_large ? "the reply is over the size limit" : curl_easy_strerror(result);
        reply.untrusted =
            result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
        reply.timed_out = result == CURLE_OPERATION_TIMEDOUT;
        long sent_bytes = 0;
        curl_easy_getinfo(t->easy, CURLINFO_REQUEST_SIZE, &sent_bytes);
        reply.unreachable =
            result == CURLE_COULDNT_CONNECT || result == CURLE_COULDNT_RESOLVE_HOST ||
            result == CURLE_COULDNT_RESOLVE_PROXY || (reply.timed_out && !sent_bytes);
    }
    t->on_done(t->arg, &reply);
    recycle(t);
}

static void drive(void *shard_arg, curl_socket_t fd, int events)
{
    struct shard *shard = shard_arg;
    int count;
    curl_multi_socket_action(shard->multi, fd, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(shard->multi, &count));) {
        char *transfer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        complete((struct transfer *)transfer, message->data.result);
    }
}

static void on_shard_timer(void *shard)
{
    drive(shard, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *shard_arg, void *unused)
{
    (void)easy, (void)unused;
    struct shard *shard = shard_arg;
    socket_set_watch(shard->client->sockets, fd, what, shard);
    return 0;
}

static int set_shard_timer(CURLM *multi, long after_ms, void *shard_arg)
{
    (void)multi;
    struct shard *shard = shard_arg;
    if (after_ms < 0)
        timer_stop(shard->timer);
    else
        timer_start(shard->timer, (uint64_t)after_ms, 0);
    return 0;
}

/* Always the first with room, because its connections are the likeliest to be warm. */
static struct shard *shard_with_room(struct http_client *client)
{
    for (size_t i = 0; i < client->shard_count; i++)
        if (client->shards[i]->active < SHARD_TRANSFERS)
            return client->shards[i];

    struct shard *shard = mem_new(1, sizeof *shard);
    shard->client = client;
    shard->multi = mem_check(curl_multi_init());
    shard->timer = timer_new(on_shard_timer, shard);
    curl_multi_setopt(shard->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(shard->multi, CURLMOPT_SOCKETDATA, shard);
    curl_multi_setopt(shard->multi, CURLMOPT_TIMERFUNCTION, set_shard_timer);
    curl_multi_setopt(shard->multi, CURLMOPT_TIMERDATA, shard);
    curl_multi_setopt(shard->multi, CURLMOPT_MAXCONNECTS, (long)SHARD_TRANSFERS * 5 / 4);
    client->shards = mem_resize(client->shards, client->shard_count + 1, sizeof(struct shard *));
    return client->shards[client->shard_count++] = shard;
}

static void start_waiting(uv_idle_t *handle)
{
    struct http_client *client = (struct http_client *)handle;
    for (int i = 0; i < STARTS_PER_TURN && !list_empty(&client->waiting); i++) {
        struct transfer *t = CONTAINER_OF(list_pop(&client->waiting), struct transfer, link);
        if (t->shard) {
            curl_easy_pause(t->easy, CURLPAUSE_CONT);
            continue;
        }
        t->shard = shard_with_room(client);
        t->shard->active++;
        curl_multi_add_handle(t->shard->multi, t->easy);
    }
    if (list_empty(&client->waiting))
        uv_idle_stop(handle);
}

static size_t receive(char *data, size_t size, size_t count, void *transfer)
{
    struct transfer *t = transfer;
    size_t bytes = size * count;
    t->too_large = bytes > t->max_reply_bytes - t->body.size;
    if (t->too_large)
        return 0;
    struct http_client *client = t->client;
    if (t->body.size > LARGE_BODY_BYTES && client->arriving_bytes > MAX_ARRIVING_BYTES) {
        if (!client->unpaused)
            client->unpaused = t;
        if (client->unpaused != t) {
            list_remove(&t->link);
            list_append(&client->paused, &t->link);
            return CURL_WRITEFUNC_PAUSE;
        }
    }
    if (!t->body.data && client->spare_body_count)
        t->body = client->spare_bodies[--client->spare_body_count];
    client->arriving_bytes += bytes;
    buf_add(&t->body, data, bytes);
    return bytes;
}

static struct transfer *obtain_transfer(struct http_client *client)
{
    if (client->spare_count) {
        client->spare_count--;
        return CONTAINER_OF(list_pop(&client->spare), struct transfer, link);
    }

    struct transfer *t = mem_new(1, sizeof *t);
    t->client = client;
    t->easy = mem_check(curl_easy_init());
    curl_easy_setopt(t->easy, CURLOPT_PRIVATE, t);
    curl_easy_setopt(t->easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(t->easy, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(t->easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(t->easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(t->easy, CURLOPT_USERAGENT, "rollq");
    curl_easy_setopt(t->easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(t->easy, CURLOPT_MAXLIFETIME_CONN, (long)REUSE_CONNECTION_S);
    curl_easy_setopt(t->easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER_BYTES);
    socket_set_adopt(client->sockets, t->easy);
    trust_set(t->easy, client->ca_file);
    return t;
}

static void add_header(struct transfer *t, const char *line)
{
    t->headers = mem_check(curl_slist_append(t->headers, line));
}

static void set_address(struct transfer *t, const char *address)
{
    if (address) {
        char *rule = mem_printf(strchr(address, ':') ? "::[%s]:" : "::%s:", address);
        t->connect_to = mem_check(curl_slist_append(NULL, rule));
        free(rule);
    }
    curl_easy_setopt(t->easy, CURLOPT_CONNECT_TO, t->connect_to);
}

struct http_transfer *http_send(struct http_client *client, const struct http_request *request,
                                http_done_fn on_done, void *arg)
{
    struct transfer *t = obtain_transfer(client);
    t->max_reply_bytes = request->max_reply_bytes;
    t->too_large = false;
    t->on_done = on_done;
    t->arg = arg;
    for (const char *const *line = request->headers; line && *line; line++)
        add_header(t, *line);
    if (request->body.data) {
        add_header(t, "Content-Type: application/json");
        /* Otherwise a large body waits a second for a server that ignores "100-continue". */
        add_header(t, "Expect:");
        curl_easy_setopt(t->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(t->easy, CURLOPT_POSTFIELDS, request->body.data);
    } else {
        curl_easy_setopt(t->easy, CURLOPT_HTTPGET, 1L);
    }
    curl_easy_setopt(t->easy, CURLOPT_CUSTOMREQUEST, request->is_delete ? "DELETE" : NULL);
    curl_easy_setopt(t->easy, CURLOPT_URL, request->url);
    proxy_choose(t->easy, request->url);
    set_address(t, request->address);
    curl_easy_setopt(t->easy, CURLOPT_HTTPHEADER, t->headers);
    curl_easy_setopt(t->easy, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    list_append(&client->waiting, &t->link);
    uv_idle_start(&client->starter, start_waiting);
    t->handle.cancel = cancel;
    return &t->handle;
}

const char *http_reply_header(const struct http_reply *reply, const char *name)
{
    struct curl_header *header;
    if (!reply->easy ||
        curl_easy_header(reply->easy, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
        return NULL;
    return header->value;
}

uint64_t http_retry_after_ms(void *easy)
{
    curl_off_t seconds = 0;
    if (!easy || curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &seconds) != CURLE_OK || seconds < 0)
        return 0;
    return 1000 * (uint64_t)(seconds < HTTP_MAX_RETRY_AFTER_S ? seconds : HTTP_MAX_RETRY_AFTER_S);
}

struct http_client *http_client_new(const char *ca_file)
{
    struct http_client *client = mem_new(1, sizeof *client);
    uv_idle_init(uv_default_loop(), &client->starter);
    client->ca_file = ca_file ? mem_strdup(ca_file) : NULL;
    list_init(&client->waiting);
    list_init(&client->paused);
    list_init(&client->spare);
    client->sockets = socket_set_new(drive);
    return client;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    list_foreach (node, &client->spare)
        free_transfer(CONTAINER_OF(node, struct transfer, link));
    for (size_t i = 0; i < client->shard_count; i++) {
        curl_multi_cleanup(client->shards[i]->multi);
        timer_free(client->shards[i]->timer);
        free(client->shards[i]);
    }
    for (size_t i = 0; i < client->spare_body_count; i++)
        buf_free(&client->spare_bodies[i]);
    socket_set_free(client->sockets);
    free(client->shards);
    free(client->ca_file);
    loop_close_and_free(client);
}

struct waiter {
    http_done_fn on_done;
    void *arg;
    bool done;
};

static void wake_waiter(void *arg, const struct http_reply *reply)
{
    struct waiter *waiter = arg;
    waiter->on_done(waiter->arg, reply);
    waiter->done = true;
}

void http_send_and_wait(const char *ca_file, const struct http_request *request,
                        http_done_fn on_done, void *arg)
{
    struct http_client *client = http_client_new(ca_file);
    struct waiter waiter = {.on_done = on_done, .arg = arg};
    http_send(client, request, wake_waiter, &waiter);
    loop_run_until(&waiter.done);
    http_client_free(client);
}
