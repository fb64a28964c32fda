#include "worker/model/prompt_ids.h"

bool prompt_ids_must_be_fetched(const struct reply *reply)
{
    return reply->ids_came_with_logprobs && !reply->prompt_ids.size;
}

bool prompt_ids_write_request(struct buf *out, struct span templated, struct error *why)
{
    json_t *answer = json_parse(templated, why);
    json_t *prompt = json_object_get(answer, "prompt");
    bool ok = json_is_string(prompt);
    if (ok) {
        /* The options that the server's chat route tokenizes with. */
        buf_truncate(out, 0);
        buf_add_text(out, "{\"add_special\":true,\"parse_special\":true,\"content\":");
        json_write(out, prompt);
        buf_add_text(out, "}");
    }
    json_decref(answer);
    return ok || error_fail(why, "/apply-template gave no prompt");
}

bool prompt_ids_take(struct reply *reply, struct span tokenized, struct error *why)
{
    json_t *answer = json_parse(tokenized, why);
    json_t *tokens = json_object_get(answer, "tokens");
    bool ok = json_is_array(tokens);
    buf_truncate(&reply->prompt_ids, 0);
    for (size_t i = 0; ok && i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        uint32_t id = (uint32_t)json_integer_value(token);
        ok = json_is_integer(token) && id == json_integer_value(token);
        buf_add(&reply->prompt_ids, &id, sizeof id);
    }
    json_decref(answer);
    return ok || error_fail(why, "/tokenize gave no list of token ids");
}
