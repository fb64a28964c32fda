#include "worker/model/history.h"

#include "worker/model/request.h"

static bool has_text(const json_t *object, const char *key, const struct buf *text)
{
    return span_equal(json_span(json_object_get(object, key)), buf_span(text));
}

static bool repeats(const json_t *entry, const struct message *reply)
{
    const json_t *calls = json_object_get(entry, "tool_calls");
    if (reply->role != CHAT_ASSISTANT || json_array_size(calls) != reply->call_count)
        return false;
    return reply->call_count ? has_text(json_array_get(calls, 0), "id", &reply->calls[0].id)
                             : has_text(entry, "content", &reply->content) &&
                                   has_text(entry, "reasoning_content", &reply->reasoning);
}

static void restore_call(json_t *entry, const struct tool_call *call)
{
    json_t *function = json_object_get(entry, "function");
    json_object_update(entry, call->echoed);
    if (has_text(function, "arguments", &call->arguments))
        json_object_set_new(function, "arguments", json_of_span(request_arguments_of(call)));
}

static void restore(json_t *entry, const struct message *reply)
{
    json_t *reasoning = json_object_get(entry, "reasoning_content");
    if (reasoning && reply->reasoning_key) {
        json_object_set(entry, reply->reasoning_key, reasoning);
        json_object_del(entry, "reasoning_content");
    }
    json_object_update(entry, reply->echoed);
    for (size_t i = 0; i < reply->call_count; i++)
        restore_call(json_array_get(json_object_get(entry, "tool_calls"), i), &reply->calls[i]);
}

void history_restore(json_t *history, const struct transcript *completion)
{
    /* From the end and in order, because servers may give several calls one id. */
    size_t unmatched = completion->count;
    for (size_t i = json_array_size(history); i-- > 0;) {
        json_t *entry = json_array_get(history, i);
        size_t at = span_is(json_span(json_object_get(entry, "role")), "assistant") ? unmatched : 0;
        while (at && !repeats(entry, &completion->messages[at - 1]))
            at--;
        if (!at)
            continue;
        unmatched = at - 1;
        restore(entry, &completion->messages[unmatched]);
    }
}
