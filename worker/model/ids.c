#include "worker/model/ids.h"

/* A long conversation sends tens of thousands on every turn, which printf would be slow for. */
void ids_write(struct buf *out, struct span ids)
{
    buf_add_text(out, "[");
    for (size_t i = 0; i < ids_count(ids); i++) {
        char text[sizeof ",4294967295"], *end = text + sizeof text, *at = end;
        for (uint32_t id = ids_at(ids, i); id || at == end; id /= 10)
            *--at = (char)('0' + id % 10);
        if (i)
            *--at = ',';
        buf_add(out, at, (size_t)(end - at));
    }
    buf_add_text(out, "]");
}

bool ids_read_tokenized(struct buf *out, struct span answer)
{
    json_t *root = json_parse(answer, &(struct error){0});
    const json_t *tokens = json_object_get(root, "tokens");
    bool ok = json_array_size(tokens);
    buf_truncate(out, 0);
    for (size_t i = 0; ok && i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        uint32_t id = (uint32_t)json_integer_value(token);
        ok = json_is_integer(token) && id == json_integer_value(token);
        buf_add(out, &id, sizeof id);
    }
    json_decref(root);
    return ok;
}
