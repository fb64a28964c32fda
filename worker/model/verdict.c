#include "worker/model/verdict.h"

#include "base/json.h"
#include "base/text.h"

enum {
    MAX_PARSED_ERROR_BYTES = 64 * 1024,
    MAX_QUOTED_BYTES = 400,
    FIRST_BACKOFF_MS = 250,
    MAX_DOUBLINGS = 6,
};

/* Servers nest the message under `error`, or give it flat as `message` or `detail`. */
static void add_message(struct buf *out, struct span body)
{
    struct error ignored;
    json_t *root = body.size <= MAX_PARSED_ERROR_BYTES ? json_parse(body, &ignored) : NULL;
    json_t *nested = json_object_get(root, "error");
    json_t *candidates[] = {json_object_get(nested, "message"), nested,
                            json_object_get(root, "message"), json_object_get(root, "detail")};
    for (size_t i = 0; i < COUNT_OF(candidates) && !out->size; i++)
        buf_add_span(out, json_span(candidates[i]));
    if (!out->size)
        buf_add_span(out, text_cut(body, MAX_PARSED_ERROR_BYTES));
    json_decref(root);
}

/* A server may quote the whole value, or only the key that follows a word such as "Bearer". */
static void blank_header(struct buf *text, const char *line)
{
    struct span value = text_trim(span_of(line + strcspn(line, ":") + 1));
    size_t space = text_find_last(value, " ");
    text_blank_out(text, value);
    if (space != TEXT_NOT_FOUND)
        text_blank_out(text, span_slice(value, space + 1, value.size));
}

static bool mentions_overflow(const char *text)
{
    static const char *const PHRASES[] = {
        "context length", "context size",         "context window",         "context_length",
        "context_size",   "maximum model length", "maximum allowed length", "the configured limit",
        "exceeded model", "prompt_too_long",      "prompt is too long",
    };
    for (size_t i = 0; i < COUNT_OF(PHRASES); i++)
        if (strcasestr(text, PHRASES[i]))
            return true;
    return false;
}

static enum verdict judge_status(long status, const char *body)
{
    if (status == 401 || status == 402 || status == 403)
        return VERDICT_DENIED;
    if (status == 404 || status == 405 || (status >= 300 && status < 400))
        return VERDICT_UNKNOWN_MODEL;
    if (status == 408 || status == 409 || status == 429 || status >= 500)
        return VERDICT_TRANSIENT;
    if (mentions_overflow(body))
        return VERDICT_OVERFLOW;
    bool names_model = strcasestr(body, "model") &&
                       (strcasestr(body, "not found") || strcasestr(body, "does not exist"));
    return names_model ? VERDICT_UNKNOWN_MODEL : VERDICT_REJECTED;
}

enum verdict verdict_of(const struct http_reply *reply, const char *const *headers,
                        struct error *why)
{
    if (reply->status >= 200 && reply->status < 300)
        return VERDICT_OK;
    if (!reply->status) {
        error_set(why, ERROR_FAILED, "%s", reply->failure);
        if (reply->untrusted)
            return VERDICT_DENIED;
        return reply->too_large ? VERDICT_REJECTED : VERDICT_TRANSIENT;
    }
    struct buf message = {0};
    add_message(&message, reply->body);
    for (; headers && *headers; headers++)
        blank_header(&message, *headers);
    error_set(why, ERROR_FAILED, "HTTP %ld%s%.*s", reply->status, message.size ? ": " : "",
              SPAN_ARGS(text_cut(text_trim(buf_span(&message)), MAX_QUOTED_BYTES)));
    buf_free(&message);

    char *body = span_dup(text_cut(reply->body, MAX_PARSED_ERROR_BYTES));
    enum verdict verdict = judge_status(reply->status, body);
    free(body);
    return verdict;
}

uint64_t verdict_retry_after_ms(const struct http_reply *reply)
{
    return reply ? http_retry_after_ms(reply->easy) : 0;
}

uint64_t verdict_backoff_ms(unsigned failures, uint64_t random, const struct http_reply *reply)
{
    unsigned doublings = failures > MAX_DOUBLINGS ? MAX_DOUBLINGS : failures - (failures > 0);
    uint64_t ceiling = (uint64_t)FIRST_BACKOFF_MS << doublings;
    uint64_t floor = verdict_retry_after_ms(reply);
    return (floor > ceiling / 2 ? floor : ceiling / 2) + random % (ceiling / 2);
}
