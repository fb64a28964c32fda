#include "worker/model/ending.h"

#include "base/text.h"

bool ending_is_hollow(const struct reply *reply, uint64_t limit)
{
    const struct message *m = &reply->message;
    /* Some APIs count hidden reasoning only in the total. */
    bool has_thought = reply->input_tokens >= 0 && reply->total_tokens > reply->input_tokens;
    if (reply->output_tokens || has_thought || reply->ids.size || m->content.size ||
        m->reasoning.size || m->call_count)
        return false;
    return reply->finish == FINISH_STOP || (reply->finish == FINISH_LENGTH && limit);
}

static bool has_broken_last_call(const struct message *m)
{
    if (!m->call_count)
        return false;
    json_t *parsed =
        json_parse(buf_span(&m->calls[m->call_count - 1].arguments), &(struct error){0});
    bool is_broken = !parsed;
    json_decref(parsed);
    return is_broken;
}

static bool has_open_tag(struct span text, struct span name)
{
    char *bare = mem_printf("<%.*s>", SPAN_ARGS(name)),
         *with_attributes = mem_printf("<%.*s ", SPAN_ARGS(name)),
         *closing = mem_printf("</%.*s>", SPAN_ARGS(name));
    size_t closed_at = text_find_last(text, closing);
    size_t from = closed_at == TEXT_NOT_FOUND ? 0 : closed_at;
    bool is_open = text_find(text, bare, from) != TEXT_NOT_FOUND ||
                   text_find(text, with_attributes, from) != TEXT_NOT_FOUND;
    free(bare);
    free(with_attributes);
    free(closing);
    return is_open;
}

/* Any other, such as "Question:", begins what is no part of the reply. */
static bool closes_something(struct span text, struct span stop)
{
    static const char *const BRACKETS[][2] = {{"{", "}"}, {"[", "]"}, {"(", ")"}};
    stop = text_trim(stop);
    size_t tag_end = text_find(stop, ">", 0);
    if (text_starts_with(stop, "</") && tag_end != TEXT_NOT_FOUND)
        return has_open_tag(text, span_slice(stop, strlen("</"), tag_end));
    for (size_t i = 0; i < COUNT_OF(BRACKETS); i++)
        if (text_starts_with(stop, BRACKETS[i][1]))
            return text_count(text, BRACKETS[i][0]) > text_count(text, BRACKETS[i][1]);
    return span_is(stop, "```") && text_count(text, "```") % 2;
}

static bool restore_stop(struct reply *reply, struct span stop)
{
    struct buf *content = &reply->message.content;
    bool was_met = !reply->names_stop_text || span_equal(buf_span(&reply->stop_text), stop);
    if (!was_met || !closes_something(buf_span(content), stop))
        return false;
    buf_add_span(content, stop);
    return true;
}

void ending_mend(struct reply *reply, uint64_t limit, const json_t *sampling)
{
    if (reply->finish == FINISH_STOP && limit && reply_output_tokens(reply) == limit &&
        has_broken_last_call(&reply->message))
        reply->finish = FINISH_LENGTH;
    const json_t *stops = json_object_get(sampling, "stop");
    /* With vLLM's or SGLang's own switch, the user has decided. */
    if (!stops || reply->finish != FINISH_STOP ||
        json_object_get(sampling, "include_stop_str_in_output") ||
        json_object_get(sampling, "no_stop_trim") || restore_stop(reply, json_span(stops)))
        return;
    for (size_t i = 0; i < json_array_size(stops); i++)
        if (restore_stop(reply, json_span(json_array_get(stops, i))))
            return;
}
