#include "sim/chat_request.h"

#include "base/fields.h"
#include "sim/tokens.h"

enum { MAX_TOKENS = 1 << 30 };

/* Of a list of parts, only the last is read. */
static struct span content_of(const json_t *message)
{
    json_t *content = json_object_get(message, "content");
    if (json_array_size(content))
        content = json_object_get(json_array_get(content, json_array_size(content) - 1), "text");
    return json_span(content);
}

static void read_message(struct chat_request *r, struct fields *message)
{
    enum { SYSTEM, DEVELOPER, USER, ASSISTANT, TOOL };
    static const char *const ROLES[] = {"system", "developer", "user", "assistant", "tool", NULL};
    struct span text = content_of(message->table);
    int role = fields_choice(message, "role", ROLES, -1);
    if (role == USER) {
        r->first_question = r->first_question.size ? r->first_question : text;
        r->question = text;
        r->tool_result = span_of("");
        r->turn = 0;
    } else if (role == ASSISTANT) {
        r->turn++;
    } else if (role == TOOL) {
        r->tool_result = text;
    } else if (role == SYSTEM || role == DEVELOPER) {
        r->instructions = text;
    } else {
        fields_refuse(message, "role", "is missing; add it");
    }
}

static void read_tools(struct chat_request *r, struct fields *f)
{
    r->tools = fields_list(f, "tools");
    size_t index;
    json_t *tool;
    json_array_foreach (r->tools, index, tool)
        if (!json_text_at(json_object_get(tool, "function"), "name"))
            fields_refuse(f, "tools", "has no `function.name` in entry %zu", index);
    r->may_call_tools =
        json_array_size(r->tools) && !span_is(json_span(fields_any(f, "tool_choice")), "none");
}

static void read_options(struct chat_request *r, struct fields *f)
{
    r->model = fields_string(f, "model", NULL);
    r->cache_salt = json_span(fields_any(f, "cache_salt"));
    r->max_tokens = fields_int(f, "max_tokens", 0, 1, MAX_TOKENS);
    r->max_tokens = fields_int(f, "max_completion_tokens", r->max_tokens, 1, MAX_TOKENS);
    r->wants_ids = fields_bool(f, "return_token_ids", false);
    r->wants_prompt_ids = fields_bool(f, "return_prompt_token_ids", false);
    r->wants_logprobs = fields_bool(f, "logprobs", false);
    r->seed = fields_int(f, "seed", 0, INT64_MIN, INT64_MAX);
    r->repeatable = fields_number(f, "temperature", 1, 0, 100) == 0 || fields_any(f, "seed");
    if (fields_bool(f, "stream", false))
        fields_refuse(f, "stream", "is not simulated; leave it out");
    if (fields_int(f, "n", 1, INT64_MIN, INT64_MAX) != 1)
        fields_refuse(f, "n", "must be 1; send a request for each reply");
}

bool chat_request_read(struct chat_request *r, struct span body, bool takes_ids, struct error *err)
{
    *r = (struct chat_request){.root = json_parse(body, err)};
    r->instructions = r->first_question = r->question = r->tool_result = span_of("");
    if (!r->root)
        return false;
    if (!json_is_object(r->root))
        return error_invalid(err, "the request must be a JSON object");
    struct fields f = fields_of_json(r->root, "", err);
    r->messages = fields_list(&f, "messages");
    if (!json_array_size(r->messages))
        fields_refuse(&f, "messages", "must hold at least one message");
    for (size_t i = 0; i < json_array_size(r->messages); i++) {
        struct fields message = fields_item(&f, "messages", i);
        read_message(r, &message);
    }
    read_tools(r, &f);
    read_options(r, &f);
    struct fields transfer = fields_table(&f, "kv_transfer_params");
    r->prompt_ids = takes_ids ? fields_list(&transfer, "prompt_token_ids") : NULL;
    r->begun = tokens_begun(r->prompt_ids);
    return !err->kind;
}

void chat_request_free(struct chat_request *r)
{
    json_decref(r->root);
    *r = (struct chat_request){0};
}
