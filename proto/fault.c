#include "proto/fault.h"

#include "base/json.h"
#include "base/text.h"

enum { MAX_PARSED_ERROR_BYTES = 64 * 1024, MAX_QUOTED_BYTES = 400 };

const struct fault_kind FAULTS[FAULT_KINDS] = {
    [FAULT_UNREACHABLE] = {"unreachable", BLAME_UPSTREAM, 1, 1},
    [FAULT_TIMEOUT] = {"timeout", BLAME_UPSTREAM, 1, 1, .strands_work = true},
    [FAULT_UNAVAILABLE] = {"unavailable", BLAME_UPSTREAM, 3, 2},
    [FAULT_THROTTLED] = {"throttled", BLAME_NOBODY, 3, 3},
    [FAULT_ERROR] = {"error", BLAME_UPSTREAM, 3, 2},
    /* These take a second: a trainer may unload an adapter just before it names the next. */
    [FAULT_NOT_FOUND] = {"not_found", BLAME_UPSTREAM, 1, 4, .needs_action = true},
    [FAULT_DENIED] = {"denied", BLAME_UPSTREAM, 1, 1, .needs_action = true},
    /* A probe asks for no tokens, so none is needed. */
    [FAULT_NO_TOKENS] = {"no_tokens", BLAME_UPSTREAM, 3, 0, .needs_action = true,
                         .shows_late = true},
    [FAULT_BAD_TOKENS] = {"bad_tokens", BLAME_UPSTREAM, .shows_late = true},
    [FAULT_OLD_WEIGHTS] = {"old_weights", BLAME_UPSTREAM, 1, 1},
    [FAULT_REJECTED] = {"rejected", BLAME_DISPUTED, 0, 2},
    [FAULT_OVERFLOW] = {"short_context", BLAME_DISPUTED},
    [FAULT_CUT] = {"short_context", BLAME_DISPUTED, .shows_late = true},
    [FAULT_LIMIT_TOO_HIGH] = {"short_context", BLAME_DISPUTED},
    [FAULT_MALFORMED_CALL] = {"malformed_call", BLAME_UPSTREAM, .shows_late = true},
    [FAULT_FLAGGED] = {"flagged", BLAME_REQUEST},
    [FAULT_OUTDATED] = {"outdated", BLAME_NOBODY},
    [FAULT_SILENT] = {"silent", BLAME_UPSTREAM, 0, 1, .strands_work = true},
    [FAULT_SLOW] = {"slow", BLAME_DISPUTED, 0, 1, .strands_work = true, .shows_late = true},
    [FAULT_CROWDED] = {"short_context", BLAME_DISPUTED},
    [FAULT_REASONING_REFUSED] = {"rejected", BLAME_DISPUTED, 0, 2},
    [FAULT_NO_ADAPTERS] = {"rejected", BLAME_DISPUTED, 0, 2},
};

static const struct fault_rule HTTP_RULES[] = {
    {300, 399, {0}, FAULT_NOT_FOUND},
    {401, 403, {0}, FAULT_DENIED},
    {404, 405, {0}, FAULT_NOT_FOUND},
    {408, 409, {0}, FAULT_UNAVAILABLE},
    {429, 429, {0}, FAULT_THROTTLED},
    {502, 504, {0}, FAULT_UNAVAILABLE},
    {500, 999, {0}, FAULT_ERROR},
    {1, 999, {0}, FAULT_REJECTED},
    {0},
};

enum fault fault_by_rules(const struct fault_rule *rules, long status, const char *body)
{
    for (const struct fault_rule *rule = rules; rule && rule->fault; rule++) {
        bool fits = status >= rule->lowest_status && status <= rule->highest_status;
        for (size_t i = 0; fits && i < COUNT_OF(rule->phrases); i++)
            fits = !rule->phrases[i] || strcasestr(body, rule->phrases[i]);
        if (fits)
            return rule->fault;
    }
    return FAULT_NONE;
}

/* A gateway that has begun to answer puts it in the choice. */
static json_t *error_in(const json_t *root)
{
    json_t *own = json_object_get(root, "error");
    return own && !json_is_null(own)
               ? own
               : json_object_get(json_array_get(json_object_get(root, "choices"), 0), "error");
}

long fault_hidden_status(struct span body)
{
    if (body.size > MAX_PARSED_ERROR_BYTES || text_find(body, "\"error\":", 0) == TEXT_NOT_FOUND)
        return 0;
    json_t *root = json_parse(body, &(struct error){0}), *error = error_in(root);
    json_int_t code = json_integer_at(error, "code");
    const char *finish =
        json_text_at(json_array_get(json_object_get(root, "choices"), 0), "finish_reason");
    bool has_error = (json_object_size(error) || json_string_length(error)) &&
                     (!finish || strcmp(finish, "error") == 0);
    json_decref(root);
    if (!has_error)
        return 0;
    return code >= 400 && code < 600 ? (long)code : 500;
}

/* Servers nest the message under `error`, or give it flat as `message` or `detail`. */
static void add_message(struct buf *out, struct span body)
{
    struct error ignored;
    json_t *root = body.size <= MAX_PARSED_ERROR_BYTES ? json_parse(body, &ignored) : NULL;
    json_t *first = json_is_array(root) ? json_array_get(root, 0) : root, *nested = error_in(first);
    json_t *candidates[] = {json_object_get(nested, "message"), nested,
                            json_object_get(first, "message"), json_object_get(first, "detail")};
    for (size_t i = 0; i < COUNT_OF(candidates) && !out->size; i++)
        buf_add_span(out, json_span(candidates[i]));
    const char *of_provider = json_text_at(json_object_get(nested, "metadata"), "raw");
    if (of_provider)
        buf_printf(out, ": %s", of_provider);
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

static enum fault fault_without_status(const struct http_reply *reply)
{
    if (reply->untrusted)
        return FAULT_DENIED;
    if (reply->too_large)
        return FAULT_REJECTED;
    if (reply->unreachable)
        return FAULT_UNREACHABLE;
    return reply->timed_out ? FAULT_TIMEOUT : FAULT_ERROR;
}

static void name_proxy(const struct http_reply *reply, struct error *why)
{
    if (reply->proxy_variable)
        error_set(why, ERROR_FAILED, "%s (through the proxy in $%s, which $no_proxy can bypass)",
                  why->text, reply->proxy_variable);
}

enum fault fault_of_http(const struct http_reply *reply, const char *const *headers,
                         struct error *why)
{
    if (reply->status >= 200 && reply->status < 300)
        return FAULT_NONE;
    if (!reply->status) {
        error_set(why, ERROR_FAILED, "%s", reply->failure);
        name_proxy(reply, why);
        return fault_without_status(reply);
    }
    struct buf message = {0};
    add_message(&message, reply->body);
    for (; headers && *headers; headers++)
        blank_header(&message, *headers);
    error_set(why, ERROR_FAILED, "HTTP %ld%s%.*s", reply->status, message.size ? ": " : "",
              SPAN_ARGS(text_cut(text_trim(buf_span(&message)), MAX_QUOTED_BYTES)));
    buf_free(&message);
    name_proxy(reply, why);
    return fault_by_rules(HTTP_RULES, reply->status, "");
}
