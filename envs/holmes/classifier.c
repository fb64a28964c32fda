#include "envs/holmes/classifier.h"

#include "base/log.h"
#include "base/text.h"
#include "envs/hosted/host.h"

#define HOLMESIAN "formal Victorian prose, like Sherlock Holmes"
#define MODERN "casual modern language"
#define BEFORE_TEXT "{\"inputs\":"
#define AFTER_TEXT                                                                                 \
    ",\"parameters\":{\"candidate_labels\":[\"" HOLMESIAN "\",\"" MODERN "\"],"                    \
    "\"hypothesis_template\":\"This text is written in {}.\"}}"

enum {
    MAX_REPLY_BYTES = 1 << 20,
    TIMEOUT_MS = 120000,
    MAX_CONCURRENT = 4, /* It works on one at a time, and waiting counts as time. */
};

const char *classifier_default_url(void)
{
    const char *url = getenv("ROLLQ_CLASSIFIER_URL");
    return url && *url ? url : "http://127.0.0.1:8090";
}

struct classifier classifier_at(const char *url)
{
    struct classifier c = {.server = {
                               .kind = "classifier",
                               .url = url,
                               .timeout_ms = TIMEOUT_MS,
                               .max_reply_bytes = MAX_REPLY_BYTES,
                               .max_concurrent = MAX_CONCURRENT,
                               .probe = BEFORE_TEXT "\"Pray take a seat.\"" AFTER_TEXT,
                           }};
    if (strcmp(url, CLASSIFIER_HOSTED) == 0)
        c.host = host_new_take("the style classifier", MAX_CONCURRENT,
                               json_pack("{ss}", "kind", "classifier"));
    return c;
}

void classifier_free(struct classifier *c)
{
    host_free(c->host);
}

bool classifier_warm(struct classifier *c, env_ready_fn on_ready, void *arg)
{
    if (c->host)
        host_warm(c->host, on_ready, arg);
    return c->host;
}

enum env_status classifier_ask(struct classifier *c, struct span text,
                               struct env_exchange *exchange)
{
    buf_add_text(&exchange->body, BEFORE_TEXT);
    json_write_string(&exchange->body, text);
    buf_add_text(&exchange->body, AFTER_TEXT);
    if (!c->host) {
        env_exchange_ask(exchange, &c->server, buf_span(&exchange->body));
        return ENV_CALL;
    }
    if (!exchange->memory)
        exchange->memory = mem_new(1, sizeof(struct host_ticket));
    json_t *params = json_pack("{so}", "body", json_of_span(buf_span(&exchange->body)));
    enum env_status status = host_ask_take(c->host, exchange->memory, "classify", params, exchange);
    exchange->request.timeout_ms = TIMEOUT_MS;
    return status;
}

/* Hugging Face has two forms: {"labels": [...], "scores": [...]} and [{"label", "score"}]. */
static const json_t *find_confidence(const json_t *result)
{
    const json_t *labels = json_object_get(result, "labels");
    for (size_t i = 0; i < json_array_size(labels); i++)
        if (span_is(json_span(json_array_get(labels, i)), HOLMESIAN))
            return json_array_get(json_object_get(result, "scores"), i);
    for (size_t i = 0; i < json_array_size(result); i++) {
        const json_t *item = json_array_get(result, i);
        if (span_is(json_span(json_object_get(item, "label")), HOLMESIAN))
            return json_object_get(item, "score");
    }
    return NULL;
}

static bool read_result_take(json_t *result, double *value)
{
    const json_t *confidence = find_confidence(result);
    *value = json_is_number(confidence) ? json_number_value(confidence) : -1;
    json_decref(result);
    return *value >= 0 && *value <= 1;
}

static bool read_served(const struct service *server, const struct http_reply *reply, double *value,
                        struct error *err)
{
    if (!reply->status)
        return error_fail(err, "the classifier at %s did not answer: %s", server->url,
                          reply->failure);
    if (reply->status == 200 &&
        read_result_take(json_parse(reply->body, &(struct error){0}), value))
        return true;
    char excerpt[200];
    text_copy_printable(excerpt, sizeof excerpt, reply->body);
    return error_fail(err, "the classifier at %s gave no score from 0 to 1, but HTTP %ld: %s",
                      server->url, reply->status, excerpt);
}

enum env_status classifier_read(const struct classifier *c, struct env_exchange *exchange,
                                double *confidence, struct error *err)
{
    if (!c->host)
        return read_served(&c->server, exchange->reply, confidence, err) ? ENV_DONE : ENV_REFUSED;
    json_t *result;
    enum env_status status = host_read(exchange->memory, exchange, &result, err);
    /* The host keeps nothing for a rollout, so a call that died with it is made again. */
    if (status != ENV_DONE)
        return status == ENV_LOST ? ENV_CALL : status;
    if (read_result_take(result, confidence))
        return ENV_DONE;
    error_set(err, ERROR_FAILED, "the style classifier gave no score from 0 to 1");
    return ENV_FAILED;
}

struct check {
    const struct service *server;
    struct error *err;
    bool ok, is_vacant;
};

static void on_check_reply(void *arg, const struct http_reply *reply)
{
    struct check *check = arg;
    double confidence;
    check->ok = read_served(check->server, reply, &confidence, check->err);
    check->is_vacant = reply->unreachable;
}

static bool check_host(struct host *host, struct error *err)
{
    log_info("starting the style classifier, whose model is a download of 1.6 GB the first time");
    return host_load(host, err) ||
           error_invalid(err,
                         "%s. It needs Python with rollq[classifier], which in a checkout "
                         "`./run with-classifier` provides. Or point `classifier_url` at a running "
                         "classifier, or set `style` to false",
                         err->text);
}

bool classifier_check(struct classifier *c, bool *is_vacant, struct error *err)
{
    *is_vacant = false;
    if (c->host)
        return check_host(c->host, err);
    struct env_exchange exchange = {0};
    struct check check = {.server = &c->server, .err = err};
    env_exchange_ask(&exchange, &c->server, span_of(c->server.probe));
    http_send_and_wait(NULL, &exchange.request, on_check_reply, &check);
    *is_vacant = check.is_vacant;
    err->is_absent = !check.ok;
    return check.ok ||
           error_invalid(err,
                         "%s. Start one with `./run classifier`, set `classifier_url` to a running "
                         "one's URL or to \"" CLASSIFIER_HOSTED "\", or set `style` to false",
                         err->text);
}
