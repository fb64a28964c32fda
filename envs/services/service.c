#include "envs/services/service.h"

#include "base/net/rpc.h"
#include "base/net/url.h"
#include "base/text.h"

#define VARIABLE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define HEADER_CHARACTERS VARIABLE_CHARACTERS "abcdefghijklmnopqrstuvwxyz-"

enum {
    DEFAULT_TIMEOUT_S = 60,
    MAX_TIMEOUT_S = 3600,
    DEFAULT_REPLY_BYTES = 1 << 20,
    MAX_REPLY_BYTES = 64 << 20,
    DEFAULT_CONCURRENT = 16,
    MAX_CONCURRENT = 4096,
    EXCERPT_BYTES = 300,
};

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static void read_key(struct service *s, struct fields *f)
{
    s->key_variable = fields_string(f, "api_key_var", NULL);
    const char *header = fields_string(f, "api_key_header", NULL);
    /* The value is not quoted, in case it is the key itself. */
    if (s->key_variable && !consists_of(s->key_variable, VARIABLE_CHARACTERS))
        fields_refuse(f, "api_key_var",
                      "must name an environment variable in capitals, such as \"MY_API_KEY\"");
    if (header && !consists_of(header, HEADER_CHARACTERS))
        fields_refuse(f, "api_key_header", "must be a header's name, such as \"X-API-Key\"");
    if (header && !s->key_variable)
        fields_refuse(f, "api_key_header", "needs `api_key_var` beside it");

    const char *value = s->key_variable ? getenv(s->key_variable) : NULL;
    struct span key = text_trim(span_of(value ? value : ""));
    if (!key.size || text_count(key, "\n") || text_count(key, "\r"))
        return;
    s->key = span_dup(key);
    s->key_line = header ? mem_printf("%s: %s", header, s->key)
                         : mem_printf("Authorization: Bearer %s", s->key);
    s->headers[0] = s->key_line;
}

struct service service_open_limits(struct fields *f, const char *kind)
{
    struct service s = {.kind = kind};
    s.timeout_ms = (uint64_t)(1000 * fields_number(f, "timeout_seconds", DEFAULT_TIMEOUT_S, 0.01,
                                                   MAX_TIMEOUT_S));
    s.max_reply_bytes =
        (size_t)fields_int(f, "max_reply_bytes", DEFAULT_REPLY_BYTES, 1, MAX_REPLY_BYTES);
    s.max_concurrent =
        (unsigned)fields_int(f, "max_concurrent", DEFAULT_CONCURRENT, 1, MAX_CONCURRENT);
    return s;
}

struct service service_open(struct fields *f, const char *kind)
{
    const char *url = fields_required_string(f, "url");
    struct error why = {0};
    if (fields_any(f, "url") && !url_check(url, &why))
        fields_refuse(f, "url", "cannot be used: %s", why.text);
    struct service s = service_open_limits(f, kind);
    s.url = url;
    read_key(&s, f);
    return s;
}

void service_forget_reach(json_t *table)
{
    static const char *const KEYS[] = {
        "url",         "timeout_seconds", "max_reply_bytes", "max_concurrent",
        "api_key_var", "api_key_header"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        json_object_del(table, KEYS[i]);
}

void service_free(struct service *s)
{
    free(s->key);
    free(s->key_line);
}

bool service_check_key(const struct service *s, struct error *err)
{
    return !s->key_variable || s->key ||
           error_invalid(err, "the %s at %s needs a key; set %s to it, on one line", s->kind,
                         s->url, s->key_variable);
}

void service_blank_key(const struct service *s, struct buf *text)
{
    if (s->key)
        text_blank_out(text, span_of(s->key));
}

bool service_refuse(const struct service *s, const struct http_reply *reply, const char *problem,
                    struct error *err)
{
    struct buf body = {0};
    buf_add_span(&body, text_trim(reply->body));
    service_blank_key(s, &body);
    char excerpt[EXCERPT_BYTES];
    text_copy_printable(excerpt, sizeof excerpt, buf_span(&body));
    buf_free(&body);
    if (s->process)
        return error_fail(err, "the %s at %s %s (%s)", s->kind, s->url, problem, excerpt);
    return error_fail(err, "the %s at %s %s (HTTP %ld%s%s)", s->kind, s->url, problem,
                      reply->status, *excerpt ? ": " : "", excerpt);
}

bool service_succeeded(const struct service *s, const struct http_reply *reply, struct error *err)
{
    if (reply->status >= 200 && reply->status < 300)
        return true;
    if (reply->too_large)
        return error_fail(err, "the %s at %s sent more than `max_reply_bytes` (%zu); raise it",
                          s->kind, s->url, s->max_reply_bytes);
    if (s->process)
        return error_fail(err, "the %s at %s did not answer: %s", s->kind, s->url,
                          reply->status ? "it is unavailable" : reply->failure);
    if (!reply->status)
        return error_fail(err, "the %s at %s did not answer: %s; start it, or correct `url`",
                          s->kind, s->url, reply->failure);
    const char *problem = "refused the request";
    if (reply->status == 401 || reply->status == 403)
        problem = "denied access; check `api_key_var`";
    else if (reply->status == 404 || reply->status < 400)
        problem = "is not at that path; check `url`, and any slash at its end";
    return service_refuse(s, reply, problem, err);
}

void service_send_and_wait(const struct http_request *request, http_done_fn on_done, void *arg)
{
    if (request->process)
        rpc_send_and_wait(request->process, request, on_done, arg);
    else
        http_send_and_wait(NULL, request, on_done, arg);
}

static void on_warm(void *arg, const struct http_reply *reply)
{
    const struct service_warming *warming = arg;
    struct error err = {0};
    if (reply->unreachable)
        error_set(&err, ERROR_INVALID, "%s: %s", warming->name, reply->failure);
    warming->on_ready(warming->arg, &err);
}

void service_warm(const struct service *s, struct service_warming *warming)
{
    struct env_exchange exchange;
    env_exchange_ask(&exchange, s, span_of(RPC_PING));
    rpc_send(s->process, &exchange.request, on_warm, warming);
}
