#include "base/stop_string.h"

#include "base/text.h"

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

static bool restore(struct buf *text, struct span stop, const struct span *met)
{
    if ((met && !span_equal(*met, stop)) || !closes_something(buf_span(text), stop))
        return false;
    buf_add_span(text, stop);
    return true;
}

void stop_string_restore(struct buf *text, const json_t *sampling, const struct span *met)
{
    const json_t *stops = json_object_get(sampling, "stop");
    /* With vLLM's or SGLang's own switch, the user has decided. */
    if (!stops || json_object_get(sampling, "include_stop_str_in_output") ||
        json_object_get(sampling, "no_stop_trim") || restore(text, json_span(stops), met))
        return;
    for (size_t i = 0; i < json_array_size(stops); i++)
        if (restore(text, json_span(json_array_get(stops, i)), met))
            return;
}
