/* llama.cpp's replies have no prompt ids. Posting the same chat request to /apply-template gives
 * the prompt's text, and posting that to /tokenize gives the ids. */
#include "worker/model/dialect.h"

static const struct fault_rule RULES[] = {
    {400, 400, {"context size"}, FAULT_OVERFLOW},
    {400, 400, {"context_size"}, FAULT_OVERFLOW},
    {0},
};

static bool take_template(__attribute__((unused)) struct reply *reply, struct span templated,
                          struct buf *out, struct error *why)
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

static bool take_ids(struct reply *reply, struct span tokenized,
                     __attribute__((unused)) struct buf *out, struct error *why)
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

static const struct follow_up *follow_ups(const struct reply *reply)
{
    static const struct follow_up STEPS[] = {
        {"/apply-template", take_template}, {"/tokenize", take_ids}, {0}};
    return reply->ids_came_with_logprobs && !reply->prompt_ids.size ? STEPS : NULL;
}

const struct dialect LLAMA_CPP = {.rules = RULES, .follow_ups = follow_ups};
