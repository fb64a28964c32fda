#include "envs/data/download.h"

#include <curl/curl.h>
#include <errno.h>
#include <strings.h>
#include <unistd.h>
#include <uv.h>

#include "base/log.h"
#include "base/net/proxy.h"
#include "base/net/trust.h"
#include "base/sha256.h"

enum {
    MAX_GIB = 16,
    MAX_REDIRECTS = 10,
    CONNECT_TIMEOUT_S = 10,
    STALL_BYTES_PER_S = 1000,
    STALL_S = 30,
    TOTAL_TIMEOUT_S = 6 * 3600,
    MAX_TRIES = 4,
    FIRST_PAUSE_MS = 250,
    PAUSE_GROWTH = 4,
    MAX_RETRY_AFTER_S = 301, /* The Hub counts requests in windows of five minutes. */
    BAR_WIDTH = 20,
};

static const curl_off_t MAX_BYTES = (curl_off_t)MAX_GIB << 30;

struct sink {
    const char *label;
    FILE *out;
    struct sha256 *hash;
    curl_off_t bytes;
    int write_failure;
};

static size_t receive(char *data, size_t size, size_t count, void *arg)
{
    struct sink *sink = arg;
    size_t bytes = size * count;
    sink->bytes += (curl_off_t)bytes;
    if (sink->bytes > MAX_BYTES)
        return 0;
    sha256_add(sink->hash, (struct span){data, bytes});
    if (fwrite(data, 1, bytes, sink->out) == bytes)
        return bytes;
    sink->write_failure = errno;
    return 0;
}

static int show_progress(void *arg, curl_off_t total, curl_off_t done, curl_off_t upload_total,
                         curl_off_t uploaded)
{
    (void)upload_total, (void)uploaded;
    const struct sink *sink = arg;
    if (!sink->bytes)
        return 0;
    if (total < done || !total) {
        log_progress("%.1f MB of %s", (double)done / 1e6, sink->label);
        return 0;
    }
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < BAR_WIDTH * done / total ? '#' : '.';
    log_progress("[%s] %.1f/%.1f MB of %s", bar, (double)done / 1e6, (double)total / 1e6,
                 sink->label);
    return 0;
}

static void configure(CURL *easy, const struct download *download, struct sink *sink)
{
    curl_easy_setopt(easy, CURLOPT_URL, download->url);
    proxy_choose(easy, download->url);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "rollq");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, (long)STALL_BYTES_PER_S);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)STALL_S);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)TOTAL_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_MAXFILESIZE_LARGE, MAX_BYTES);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, sink);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, show_progress);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, sink);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    trust_set(easy, NULL);
    if (download->token) {
        /* libcurl withholds it after a redirect to another host, port or scheme. */
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, download->token);
    }
}

static bool check_transfer(CURL *easy, CURLcode result, const struct sink *sink, struct error *err)
{
    long status = 0;
    const char *type = NULL;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy, CURLINFO_CONTENT_TYPE, &type);
    if (sink->write_failure)
        return error_fail(err, "cannot write to the cache: %s", strerror(sink->write_failure));
    if (result == CURLE_FILESIZE_EXCEEDED || sink->bytes > MAX_BYTES)
        return error_fail(err, "the file is over the limit of %d GiB", MAX_GIB);
    if (status == 401 || status == 403)
        return error_fail(
            err, "HTTP %ld (a private or gated data set needs HF_TOKEN, or `hf auth login`)",
            status);
    if (result != CURLE_OK && result != CURLE_HTTP_RETURNED_ERROR)
        return error_fail(err, "%s", curl_easy_strerror(result));
    if (status != 200)
        return error_fail(err, "HTTP %ld", status);
    /* A proxy's sign-in page would otherwise stay in the cache for good. */
    if (type && strncasecmp(type, "text/html", strlen("text/html")) == 0)
        return error_fail(err, "the server sent a web page instead of the file");
    return true;
}

/* A host that cannot be found or reached is not among these, so that being offline is said at
 * once. */
static bool may_pass(CURL *easy, CURLcode result)
{
    long status = 0, sent_bytes = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy, CURLINFO_REQUEST_SIZE, &sent_bytes);
    if (result == CURLE_HTTP_RETURNED_ERROR)
        return status == 408 || status == 429 || status >= 500;
    if (result == CURLE_OPERATION_TIMEDOUT)
        return sent_bytes > 0;
    return result == CURLE_GOT_NOTHING || result == CURLE_PARTIAL_FILE ||
           result == CURLE_RECV_ERROR || result == CURLE_SEND_ERROR ||
           result == CURLE_SSL_CONNECT_ERROR || result == CURLE_HTTP2 ||
           result == CURLE_HTTP2_STREAM;
}

struct retry {
    bool may_help;
    unsigned after_ms; /* What the server asked for, or 0. */
    long status;
};

/* Of a parameter such as `;t=55`; -1 if there is none. */
static long parameter_of(const char *header, char name)
{
    for (const char *at = header; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, " ");
        if (at[0] == name && at[1] == '=')
            return strtol(at + 2, NULL, 10);
    }
    return -1;
}

/* The Hub says `RateLimit: "api";r=0;t=55`: no requests remain for 55 s, rounded down. */
static curl_off_t seconds_until_quota(CURL *easy)
{
    struct curl_header *header;
    if (curl_easy_header(easy, "RateLimit", 0, CURLH_HEADER, -1, &header) != CURLHE_OK ||
        parameter_of(header->value, 'r') != 0)
        return 0;
    long seconds = parameter_of(header->value, 't');
    return seconds < MAX_RETRY_AFTER_S ? seconds + 1 : MAX_RETRY_AFTER_S;
}

static struct retry judge_retry(CURL *easy, CURLcode result)
{
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_off_t seconds = status == 429 ? seconds_until_quota(easy) : 0;
    if (seconds <= 0)
        curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &seconds);
    seconds = seconds < MAX_RETRY_AFTER_S ? seconds : MAX_RETRY_AFTER_S;
    return (struct retry){may_pass(easy, result), seconds > 0 ? (unsigned)seconds * 1000 : 0,
                          status};
}

static bool try_once(const struct download *download, FILE *out, struct retry *retry,
                     struct error *err)
{
    struct sink sink = {.label = download->label, .out = out, .hash = sha256_new()};
    CURL *easy = mem_check(curl_easy_init());
    configure(easy, download, &sink);
    CURLcode result = curl_easy_perform(easy);
    log_progress_end();
    if (fflush(out) != 0)
        sink.write_failure = errno;
    bool ok = check_transfer(easy, result, &sink, err);
    *retry = judge_retry(easy, result);
    curl_easy_cleanup(easy);

    char digest[SHA256_HEX_SIZE];
    sha256_finish(sink.hash, digest);
    if (ok && download->sha256 && strcmp(digest, download->sha256) != 0)
        return error_fail(err, "its SHA-256 is %s, not the expected %s", digest, download->sha256);
    return ok;
}

bool download_to(const struct download *download, FILE *out, long *status, struct error *err)
{
    unsigned pause_ms = FIRST_PAUSE_MS;
    for (int tries = 1;; tries++, pause_ms *= PAUSE_GROWTH) {
        struct retry retry;
        struct error why = {0};
        bool ok = try_once(download, out, &retry, &why);
        *status = retry.status;
        if (ok)
            return true;
        if (!retry.may_help || tries == MAX_TRIES)
            return error_fail(err, "%s", why.text);
        unsigned wait_ms = retry.after_ms > pause_ms ? retry.after_ms : pause_ms;
        log_warning("downloading %s: %s; trying again in %g s", download->label, why.text,
                    wait_ms / 1000.0);
        uv_sleep(wait_ms);
        if (fseek(out, 0, SEEK_SET) != 0 || ftruncate(fileno(out), 0) != 0)
            return error_fail(err, "cannot write to the cache: %s", strerror(errno));
    }
}
