#include "broker/monitor/site.h"

#include <openssl/crypto.h>
#include <strings.h>

#include "base/net/loop.h"
#include "base/sha256.h"
#include "base/text.h"
#include "broker/monitor/status.h"
#include "broker/monitor/transcripts.h"
#include "broker/monitor_page.h"

/* However many pages are open, the status is written out no more often than this. */
enum { STATUS_CACHE_MS = 250 };

enum access { ACCESS_GRANTED, ACCESS_NEEDS_TOKEN, ACCESS_CLOSED, ACCESS_KINDS };

struct site {
    struct follower *follower;
    struct transcripts *transcripts;
    bool local;
    char token_digest[SHA256_HEX_SIZE]; /* Empty when there is no token. */
    struct cached_status {
        struct buf json;
        uint64_t until_ms;
    } cache[ACCESS_KINDS];
};

static const char SCRIPT[] = "text/javascript; charset=utf-8";

static const struct file {
    const char *path, *type, *text;
} FILES[] = {
    {"/", "text/html; charset=utf-8", index_html},
    {"/icon.svg", "image/svg+xml", icon_svg},
    {"/page.css", "text/css; charset=utf-8", page_css},
    {"/transcript.css", "text/css; charset=utf-8", transcript_css},
    {"/api.js", SCRIPT, api_js},
    {"/chart.js", SCRIPT, chart_js},
    {"/dom.js", SCRIPT, dom_js},
    {"/main.js", SCRIPT, main_js},
    {"/overview.js", SCRIPT, overview_js},
    {"/search.js", SCRIPT, search_js},
    {"/series.js", SCRIPT, series_js},
    {"/tables.js", SCRIPT, tables_js},
    {"/transcript.js", SCRIPT, transcript_js},
    {"/trends.js", SCRIPT, trends_js},
};

static enum access access_of(const struct site *site, const struct httpd_request *request)
{
    static const char SCHEME[] = "Bearer ";
    if (!site->token_digest[0])
        return site->local ? ACCESS_GRANTED : ACCESS_CLOSED;
    const char *header = httpd_header(request, "Authorization");
    if (!header || strncasecmp(header, SCHEME, strlen(SCHEME)) != 0)
        return ACCESS_NEEDS_TOKEN;
    /* Digests are compared, so that the time taken shows neither a token's bytes nor its length. */
    char digest[SHA256_HEX_SIZE];
    sha256_of(span_of(header + strlen(SCHEME)), digest);
    return CRYPTO_memcmp(digest, site->token_digest, sizeof digest) ? ACCESS_NEEDS_TOKEN
                                                                    : ACCESS_GRANTED;
}

static void reply_with_copy(struct httpd_request *request, const char *type, struct span text)
{
    struct buf body = {0};
    buf_add_span(&body, text);
    httpd_reply(request, 200, type, &body);
}

static void serve_status(struct site *site, struct httpd_request *request,
                         const struct broker_state *state)
{
    static const char *const ACCESS_NAMES[] = {"granted", "needs_token", "closed"};
    enum access access = access_of(site, request);
    struct cached_status *cached = &site->cache[access];
    follower_wake(site->follower);
    if (clock_ms() >= cached->until_ms) {
        json_t *status = status_describe(site->follower, state, access == ACCESS_GRANTED);
        json_object_set_new(status, "access", json_string(ACCESS_NAMES[access]));
        json_object_set_new(status, "findings",
                            state->findings ? json_incref(state->findings) : json_array());
        buf_truncate(&cached->json, 0);
        json_write(&cached->json, status);
        json_decref(status);
        cached->until_ms = clock_ms() + STATUS_CACHE_MS;
    }
    reply_with_copy(request, "application/json", buf_span(&cached->json));
}

static void serve_transcripts(struct site *site, struct httpd_request *request, const char *path)
{
    enum access access = access_of(site, request);
    if (access == ACCESS_GRANTED)
        transcripts_serve(site->transcripts, request, path);
    else if (access == ACCESS_NEEDS_TOKEN)
        httpd_reply_text(request, 401, "Transcripts need the token in ROLLQ_HTTP_TOKEN.\n");
    else
        httpd_reply_text(request, 403,
                         "Beyond loopback, transcripts need a token. Start the broker with "
                         "ROLLQ_HTTP_TOKEN set.\n");
}

bool site_serve(struct site *site, struct httpd_request *request, const struct broker_state *state)
{
    static const char API[] = "/api/";
    struct span path = span_of(request->path);
    for (const struct file *file = FILES; file < FILES + COUNT_OF(FILES); file++) {
        if (span_is(path, file->path)) {
            reply_with_copy(request, file->type, span_of(file->text));
            return true;
        }
    }
    if (!text_starts_with(path, API))
        return false;
    if (span_is(path, "/api/status"))
        serve_status(site, request, state);
    else if (span_is(path, "/api/series"))
        reply_with_copy(request, "application/json", follower_series(site->follower));
    else
        serve_transcripts(site, request, request->path + strlen(API));
    return true;
}

bool site_is_closed(const struct site *site)
{
    return !site->local && !site->token_digest[0];
}

struct site *site_new(struct redis *redis, struct follower *follower, bool local)
{
    struct site *site = mem_new(1, sizeof *site);
    site->follower = follower;
    site->transcripts = transcripts_new(redis, follower->settings->name);
    site->local = local;
    /* A token that comes from a file often ends with a newline. */
    const char *variable = getenv("ROLLQ_HTTP_TOKEN");
    struct span token = text_trim(span_of(variable ? variable : ""));
    if (token.size)
        sha256_of(token, site->token_digest);
    return site;
}

void site_free(struct site *site)
{
    if (!site)
        return;
    transcripts_free(site->transcripts);
    for (int access = 0; access < ACCESS_KINDS; access++)
        buf_free(&site->cache[access].json);
    free(site);
}
