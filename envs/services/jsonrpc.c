#include "envs/services/jsonrpc.h"

#include "base/text.h"

void jsonrpc_write(struct buf *out, int64_t id, const char *method, json_t *params)
{
    json_t *message =
        mem_check(json_pack("{ss so* ss sO*}", "jsonrpc", "2.0", "id", id ? json_integer(id) : NULL,
                            "method", method, "params", params));
    json_write(out, message);
    json_decref(message);
}

/* Rounding spares text, but not a `structuredContent` that holds an integer beyond 64 bits. */
static json_t *parse_response(struct span text, int64_t id)
{
    json_t *message = json_parse_rounding(text, &(struct error){0});
    if (json_number_at(message, "id") == (double)id &&
        (json_is_object(json_object_get(message, "result")) ||
         json_is_object(json_object_get(message, "error"))))
        return message;
    json_decref(message);
    return NULL;
}

/* A line of an event stream ends with CR, LF or both. */
static struct span take_line(struct span *rest)
{
    size_t end = 0;
    while (end < rest->size && rest->data[end] != '\n' && rest->data[end] != '\r')
        end++;
    struct span line = span_slice(*rest, 0, end);
    *rest = span_slice(*rest, end, rest->size);
    if (rest->size)
        *rest = span_slice(*rest, text_starts_with(*rest, "\r\n") ? 2 : 1, rest->size);
    return line;
}

json_t *jsonrpc_find_response(struct span body, bool is_event_stream, int64_t id)
{
    if (!is_event_stream)
        return parse_response(body, id);
    json_t *response = NULL;
    struct buf data = {0};
    while (body.size && !response) {
        struct span line = take_line(&body);
        if (text_starts_with(line, "data:")) {
            buf_add_span(&data, span_slice(line, strlen("data:"), line.size));
            buf_add_text(&data, "\n");
        }
        if (data.size && (!line.size || !body.size)) {
            response = parse_response(buf_span(&data), id);
            buf_truncate(&data, 0);
        }
    }
    buf_free(&data);
    return response;
}
