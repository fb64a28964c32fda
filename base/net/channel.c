#include "base/net/channel.h"

#include <curl/curl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/net/loop.h"
#include "base/net/trust.h"

enum { CONNECT_TIMEOUT_MS = 5000, CONNECT_POLL_MS = 1, READ_BYTES = 64 * 1024 };

struct channel {
    struct channel_events events;
    CURLM *multi;
    CURL *easy;
    char failure[CURL_ERROR_SIZE];
    struct timer *connecting;
    uv_poll_t *watcher; /* NULL until connected. */
    /* TLS must be offered the same bytes after a short write, so those never move. */
    struct buf sending, queued;
    size_t sent;
    uint64_t sent_before; /* From earlier buffers. */
    bool reading, freed;
};

static void on_ready(uv_poll_t *watcher, int status, int events);

static void watch(struct channel *c, bool for_writing)
{
    uv_poll_start(c->watcher, UV_READABLE | (for_writing ? UV_WRITABLE : 0), on_ready);
}

static CURLcode write_output(struct channel *c)
{
    for (;;) {
        if (c->sent == c->sending.size) {
            struct buf emptied = c->sending;
            buf_truncate(&emptied, 0);
            c->sending = c->queued;
            c->queued = emptied;
            c->sent_before += c->sent;
            c->sent = 0;
        }
        if (!c->sending.size) {
            watch(c, false);
            return CURLE_AGAIN;
        }
        size_t count;
        CURLcode result =
            curl_easy_send(c->easy, c->sending.data + c->sent, c->sending.size - c->sent, &count);
        if (result != CURLE_OK)
            return result;
        c->sent += count;
    }
}

/* Reads until there is no more, since TLS may hold bytes that the socket no longer signals. */
static CURLcode read_input(struct channel *c)
{
    while (!c->freed) {
        char block[READ_BYTES];
        size_t count;
        CURLcode result = curl_easy_recv(c->easy, block, sizeof block, &count);
        if (result != CURLE_OK || count == 0)
            return result;
        c->events.on_data(c->events.arg, (struct span){block, count});
    }
    return CURLE_AGAIN;
}

static void on_ready(uv_poll_t *watcher, int status, int events)
{
    struct channel *c = watcher->data;
    CURLcode result = status < 0 ? CURLE_RECV_ERROR : CURLE_AGAIN;
    if (events & UV_WRITABLE)
        result = write_output(c);
    c->reading = true;
    if (result == CURLE_AGAIN && (events & UV_READABLE))
        result = read_input(c);
    c->reading = false;
    if (c->freed)
        channel_free(c);
    else if (result != CURLE_AGAIN)
        c->events.on_close(c->events.arg, "the connection was closed");
}

static void report_failure(struct channel *c, CURLcode result)
{
    char *why = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE
                    ? mem_printf(CHANNEL_UNTRUSTED " (%s)", c->failure)
                    : mem_strdup(c->failure);
    bool vague = result == CURLE_COULDNT_CONNECT || !*why;
    c->events.on_close(c->events.arg, vague ? "nothing accepts connections there" : why);
    free(why);
}

static void continue_connecting(void *arg)
{
    struct channel *c = arg;
    int count;
    curl_multi_perform(c->multi, &count);
    CURLMsg *done = curl_multi_info_read(c->multi, &count);
    if (!done)
        return;
    timer_stop(c->connecting);

    curl_socket_t fd = CURL_SOCKET_BAD;
    if (done->data.result == CURLE_OK)
        curl_easy_getinfo(c->easy, CURLINFO_ACTIVESOCKET, &fd);
    if (fd == CURL_SOCKET_BAD) {
        report_failure(c, done->data.result);
        return;
    }
    c->watcher = mem_new(1, sizeof *c->watcher);
    uv_poll_init_socket(uv_default_loop(), c->watcher, fd);
    c->watcher->data = c;
    watch(c, true);
}

struct channel *channel_open(const char *address, bool tls, const char *ca_file,
                             struct channel_events events)
{
    struct channel *c = mem_new(1, sizeof *c);
    c->events = events;
    c->easy = mem_check(curl_easy_init());
    c->multi = mem_check(curl_multi_init());
    char *url = mem_printf("%s://%s", tls ? "https" : "http", address);
    curl_easy_setopt(c->easy, CURLOPT_URL, url);
    free(url);
    curl_easy_setopt(c->easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(c->easy, CURLOPT_SSL_ENABLE_ALPN, 0L);
    curl_easy_setopt(c->easy, CURLOPT_PROXY, "");
    curl_easy_setopt(c->easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(c->easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(c->easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(c->easy, CURLOPT_ERRORBUFFER, c->failure);
    /* Otherwise freeing the channel would wait for a name server that is slow. */
    curl_easy_setopt(c->easy, CURLOPT_QUICK_EXIT, 1L);
#if CURL_AT_LEAST_VERSION(8, 20, 0)
    curl_multi_setopt(c->multi, CURLMOPT_QUICK_EXIT, 1L);
#endif
    trust_set(c->easy, ca_file);
    curl_multi_add_handle(c->multi, c->easy);
    /* Connecting is rare and brief, so it is polled. */
    c->connecting = timer_new(continue_connecting, c);
    timer_start(c->connecting, 0, CONNECT_POLL_MS);
    return c;
}

struct buf *channel_output(struct channel *c)
{
    if (c->watcher && !c->sending.size && !c->queued.size)
        watch(c, true);
    return &c->queued;
}

uint64_t channel_offered(const struct channel *c)
{
    return c->sent_before + c->sending.size + c->queued.size;
}

uint64_t channel_received(const struct channel *c)
{
    uv_os_fd_t fd;
    int in_transit = 0;
    if (c->watcher && uv_fileno((const uv_handle_t *)c->watcher, &fd) == 0)
        ioctl(fd, SIOCOUTQ, &in_transit);
    uint64_t sent = c->sent_before + c->sent;
    return sent > (uint64_t)in_transit ? sent - (uint64_t)in_transit : 0;
}

void channel_free(struct channel *c)
{
    if (!c)
        return;
    c->freed = true;
    if (c->reading)
        return;
    loop_close_and_free(c->watcher);
    timer_free(c->connecting);
    curl_multi_remove_handle(c->multi, c->easy);
    curl_easy_cleanup(c->easy);
    curl_multi_cleanup(c->multi);
    buf_free(&c->sending);
    buf_free(&c->queued);
    free(c);
}
