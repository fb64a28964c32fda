#include "worker/model/prompt_ids.h"

#include "worker/model/segments.h"

/* With the options that the server's chat route tokenizes with. */
static void write_text(const struct turn *t, __attribute__((unused)) const char *model,
                       __attribute__((unused)) struct span chat, struct buf *out)
{
    buf_add_text(out, "{\"add_special\":true,\"parse_special\":true,\"content\":");
    json_write_string(out, buf_span(&t->prompt_text));
    buf_add_text(out, "}");
}

static enum fault take_ids(struct turn *t, struct span answer, struct error *why)
{
    if (!reply_parse_tokenized(&t->reply.prompt_ids, answer)) {
        error_set(why, ERROR_FAILED, "/tokenize gave no list of token ids");
        return FAULT_ERROR;
    }
    enum fault fault = segments_check_prompt(&t->reply, why);
    t->errand = NULL;
    t->is_whole = !fault;
    return fault;
}

static enum fault take_template(struct turn *t, struct span answer, struct error *why)
{
    static const struct errand TOKENIZE = {"/tokenize", .write = write_text, .take = take_ids};
    json_t *root = json_parse(answer, why), *prompt = json_object_get(root, "prompt");
    bool ok = json_is_string(prompt) || error_fail(why, "/apply-template gave no prompt");
    buf_truncate(&t->prompt_text, 0);
    buf_add_span(&t->prompt_text, json_span(prompt));
    json_decref(root);
    t->errand = ok ? &TOKENIZE : t->errand;
    return ok ? FAULT_NONE : FAULT_ERROR;
}

const struct errand *prompt_ids_errand(const struct reply *reply)
{
    static const struct errand APPLY_TEMPLATE = {"/apply-template", .take = take_template};
    return reply->ids_came_with_logprobs && !reply->prompt_ids.size ? &APPLY_TEMPLATE : NULL;
}
