#include "envs/holmes/style.h"

#include "base/text.h"
#include "envs/holmes/prose.h"

#define TEMPLATE "This text is written in {}."
#define HOLMESIAN "formal Victorian prose, like Sherlock Holmes"
#define MODERN "casual modern language"
#define BEFORE_TEXT "{\"inputs\":"
#define AFTER_TEXT                                                                                 \
    ",\"parameters\":{\"candidate_labels\":[\"" HOLMESIAN "\",\"" MODERN "\"],"                    \
    "\"hypothesis_template\":\"" TEMPLATE "\"}}"

enum {
    MAX_TEXT_BYTES = 8192, /* More than the model's 1,024 tokens. */
    MAX_REPLY_BYTES = 1 << 20,
    TIMEOUT_MS = 120000,
    MAX_CONCURRENT = 4, /* The server works on one at a time, and waiting counts as time. */
};

struct service classifier_at(const char *url)
{
    return (struct service){
        .kind = "classifier",
        .url = url,
        .timeout_ms = TIMEOUT_MS,
        .max_reply_bytes = MAX_REPLY_BYTES,
        .max_concurrent = MAX_CONCURRENT,
        .probe = BEFORE_TEXT "\"Pray take a seat.\"" AFTER_TEXT,
    };
}

static enum env_status ask(void *classifier, const struct attempt *attempt,
                           __attribute__((unused)) size_t count, struct env_exchange *exchange,
                           __attribute__((unused)) struct error *err)
{
    struct span ponder;
    if (!parser_field(attempt->parser, attempt->replies, "ponder", &ponder) || !ponder.size)
        return ENV_DONE;
    ponder = text_cut(ponder, MAX_TEXT_BYTES);
    struct buf plain = {0};
    if (attempt->parser->strict && !prose_without_giveaways(ponder, &plain)) {
        buf_free(&plain);
        return ENV_DONE;
    }
    buf_add_text(&exchange->body, BEFORE_TEXT);
    json_write_string(&exchange->body, attempt->parser->strict ? buf_span(&plain) : ponder);
    buf_free(&plain);
    buf_add_text(&exchange->body, AFTER_TEXT);
    env_exchange_ask(exchange, classifier, buf_span(&exchange->body));
    return ENV_CALL;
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

static bool read_confidence(const struct service *classifier, const struct http_reply *reply,
                            double *value, struct error *err)
{
    if (!reply->status)
        return error_fail(err, "the classifier at %s did not answer: %s", classifier->url,
                          reply->failure);
    struct error ignored = {0};
    json_t *result = reply->status == 200 ? json_parse(reply->body, &ignored) : NULL;
    const json_t *confidence = find_confidence(result);
    *value = json_is_number(confidence) ? json_number_value(confidence) : -1;
    json_decref(result);
    if (*value >= 0 && *value <= 1)
        return true;
    char excerpt[200];
    text_copy_printable(excerpt, sizeof excerpt, reply->body);
    return error_fail(err, "the classifier at %s gave no score from 0 to 1, but HTTP %ld: %s",
                      classifier->url, reply->status, excerpt);
}

static enum env_status read_reply(void *classifier,
                                  __attribute__((unused)) const struct attempt *attempt,
                                  __attribute__((unused)) size_t count,
                                  struct env_exchange *exchange, double *value, struct error *err)
{
    return read_confidence(classifier, exchange->reply, value, err) ? ENV_DONE : ENV_REFUSED;
}

struct reward style_reward(const char *name, double weight, struct service *classifier)
{
    return (struct reward){
        .name = name, .weight = weight, .ask = ask, .read = read_reply, .arg = classifier};
}

struct check {
    struct service *classifier;
    struct error *err;
    bool ok;
};

static void on_check_reply(void *arg, const struct http_reply *reply)
{
    struct check *check = arg;
    double confidence;
    check->ok = read_confidence(check->classifier, reply, &confidence, check->err);
}

bool classifier_check(struct service *classifier, struct error *err)
{
    struct env_exchange exchange = {0};
    struct check check = {classifier, err, false};
    env_exchange_ask(&exchange, classifier, span_of(classifier->probe));
    http_send_and_wait(NULL, &exchange.request, on_check_reply, &check);
    err->is_absent = !check.ok;
    return check.ok ||
           error_invalid(err,
                         "%s. Start one with `./run classifier`, point `classifier_url` at a "
                         "running one, or set `style` to false",
                         err->text);
}
