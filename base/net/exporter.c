#include "base/net/exporter.h"

#include <arpa/inet.h>
#include <strings.h>

#include "base/metrics.h"
#include "base/net/loop.h"

enum { LAG_PROBE_MS = 100 };

/* Nearly all descriptors are left for the process's real work. */
static const struct httpd_limits LIMITS = {
    .max_body_bytes = 4096, .max_connections = 128, .file_percent = 5, .idle_seconds = 30};

static const double LAG_BOUNDS[] = {0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10};

static const char POLICY[] = "default-src 'none'; script-src 'self'; style-src 'self'; "
                             "img-src 'self'; connect-src 'self'; base-uri 'none'; "
                             "form-action 'none'; frame-ancestors 'none'; "
                             "require-trusted-types-for 'script'";

static const char *const HEADERS[] = {"Content-Security-Policy", POLICY, "Cache-Control",
                                      "no-store", NULL};

struct exporter {
    struct httpd *server;
    char *host; /* As the user wrote it. */
    bool local;
    struct exporter_source source;
    struct timer *lag_probe;
    uint64_t probe_due_ms;
    struct histogram lag;
};

static void probe_lag(void *arg)
{
    struct exporter *e = arg;
    uint64_t now_ms = clock_ms();
    if (e->probe_due_ms)
        histogram_add(&e->lag,
                      now_ms > e->probe_due_ms ? (double)(now_ms - e->probe_due_ms) / 1000 : 0);
    e->probe_due_ms = now_ms + LAG_PROBE_MS;
    timer_start(e->lag_probe, LAG_PROBE_MS, 0);
}

/* Of HOST, HOST:PORT or [IPV6]:PORT. The caller frees it. */
static char *host_of(const char *address)
{
    bool bracketed = address[0] == '[';
    address += bracketed;
    return span_dup((struct span){address, strcspn(address, bracketed ? "]" : ":")});
}

static bool is_loopback(const char *host)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcmp(host, "::1") == 0 || strcasecmp(host, "localhost") == 0;
}

/* Any port will do, as a tunnel changes it. */
static bool names_this_host(const struct exporter *e, const struct httpd_request *request)
{
    const char *header = httpd_header(request, "Host");
    char *host = host_of(header ? header : "localhost");
    bool ours = is_loopback(host) || strcasecmp(host, e->host) == 0;
    free(host);
    return ours;
}

static void serve_metrics(struct exporter *e, struct httpd_request *request)
{
    struct buf out = {0};
    metrics_histogram(&out, "loop_lag_seconds", "How late the event loop ran a timer.", &e->lag);
    if (e->source.write_metrics)
        e->source.write_metrics(e->source.arg, &out);
    httpd_reply(request, 200, "text/plain; version=0.0.4; charset=utf-8", &out);
}

static void serve_readiness(struct exporter *e, struct httpd_request *request)
{
    const char *why = e->source.unreadiness ? e->source.unreadiness(e->source.arg) : "starting";
    char *text = mem_printf("%s\n", why ? why : "ready");
    httpd_reply_text(request, why ? 503 : 200, text);
    free(text);
}

static void on_request(void *arg, struct httpd_request *request)
{
    struct exporter *e = arg;
    struct span method = span_of(request->method), path = span_of(request->path);
    if (e->local && !names_this_host(e, request))
        httpd_reply_text(request, 403, "This server is on loopback; address it as localhost.\n");
    else if (!span_is(method, "GET") && !span_is(method, "HEAD"))
        httpd_reply_text(request, 405, "This server is read-only; use GET.\n");
    else if (span_is(path, "/healthz"))
        httpd_reply_text(request, 200, "ok\n");
    else if (span_is(path, "/metrics"))
        serve_metrics(e, request);
    else if (span_is(path, "/readyz") || !e->source.unreadiness)
        serve_readiness(e, request);
    else if (!e->source.serve || !e->source.serve(e->source.arg, request))
        httpd_reply_text(request, 404, "Not found. There are /metrics, /healthz and /readyz.\n");
}

struct exporter *exporter_open(const char *address, struct error *err)
{
    struct exporter *e = mem_new(1, sizeof *e);
    e->server = httpd_new(address, LIMITS, on_request, e, err);
    if (!e->server) {
        error_add_context(err, "--http");
        free(e);
        return NULL;
    }
    httpd_set_headers(e->server, HEADERS);
    char *bound = host_of(httpd_url(e->server) + strlen("http://"));
    e->local = is_loopback(bound);
    free(bound);
    e->host = host_of(address);
    e->lag = (struct histogram){.bounds = LAG_BOUNDS, .bound_count = COUNT_OF(LAG_BOUNDS)};
    e->lag_probe = timer_new(probe_lag, e);
    return e;
}

void exporter_set_source(struct exporter *e, const struct exporter_source *source)
{
    e->source = source ? *source : (struct exporter_source){0};
    /* Loading data blocks the loop, and is not lag. */
    e->probe_due_ms = 0;
    timer_start(e->lag_probe, 0, 0);
}

const char *exporter_url(const struct exporter *e)
{
    return httpd_url(e->server);
}

bool exporter_is_local(const struct exporter *e)
{
    return e->local;
}

void exporter_free(struct exporter *e)
{
    if (!e)
        return;
    httpd_free(e->server);
    timer_free(e->lag_probe);
    free(e->host);
    free(e);
}
