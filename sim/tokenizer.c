#include "sim/tokenizer.h"

#include "sim/chat_request.h"
#include "sim/tokens.h"

bool tokenizer_write_ids(struct buf *out, struct span request, struct error *err)
{
    struct chat_request r;
    bool ok = chat_request_read(&r, request, false, err);
    if (ok) {
        buf_add_text(out, "{\"tokens\":");
        tokens_of_chat(r.messages, r.tools,
                       !json_is_false(json_object_get(r.root, "add_generation_prompt")), out);
        buf_add_text(out, "}");
    }
    chat_request_free(&r);
    return ok;
}

bool tokenizer_write_text(struct buf *out, struct span request, struct error *err)
{
    json_t *root = json_parse(request, err), *ids = json_object_get(root, "tokens");
    bool ok = json_is_array(ids) || (root && error_invalid(err, "`tokens` must be a list of ids"));
    struct buf text = {0};
    for (size_t i = 0; i < json_array_size(ids); i++)
        tokens_add_text(&text, json_integer_value(json_array_get(ids, i)));
    if (ok) {
        buf_add_text(out, "{\"prompt\":");
        json_write_string(out, buf_span(&text));
        buf_add_text(out, "}");
    }
    buf_free(&text);
    json_decref(root);
    return ok;
}
