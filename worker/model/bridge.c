#include "worker/model/bridge.h"

#include "worker/model/ids.h"

enum { MAX_IDS_AFTER_END = 2 }; /* Such as a newline. */

struct bridge {
    struct bridge_ends ends;
    json_t *stub, *news;
    struct buf stub_ids;
};

static const struct errand WITHOUT_NEWS, WITH_NEWS;

bool bridge_allows(const json_t *sampling)
{
    static const char *const KEYS[] = {
        "kv_transfer_params",     "stop_token_ids",         "ignore_eos",        "echo",
        "continue_final_message", "truncate_prompt_tokens", "return_prompt_text"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        const json_t *value = json_object_get(sampling, KEYS[i]);
        if (value && !json_is_null(value) && !json_is_false(value))
            return false;
    }
    return true;
}

/* The calls stay, since a template may look a result's call up. */
static json_t *stub_of(const struct message *reply)
{
    json_t *said = message_to_json(reply), *calls = json_object_get(said, "tool_calls"), *call;
    size_t index;
    json_array_foreach (calls, index, call)
        json_object_set_new(json_object_get(call, "function"), "arguments", json_string("{}"));
    json_t *stub = json_pack("[{ss ss} {ss ss sO*}]", "role", "user", "content", "Hi", "role",
                             "assistant", "content", calls ? "" : "Hi", "tool_calls", calls);
    json_decref(said);
    return mem_check(stub);
}

void bridge_start_take(struct turn *t, struct bridge_ends ends, json_t *news)
{
    for (size_t i = 0; i < json_array_size(news); i++) {
        /* Some templates move a system message to the top, where it would be missed. */
        struct span role = json_span(json_object_get(json_array_get(news, i), "role"));
        if (!span_is(role, "user") && !span_is(role, "tool")) {
            json_decref(news);
            return;
        }
    }
    t->bridge = mem_new(1, sizeof *t->bridge);
    *t->bridge = (struct bridge){.ends = ends, .stub = stub_of(ends.reply), .news = news};
    t->errand = &WITHOUT_NEWS;
}

void bridge_free(struct bridge *b)
{
    if (!b)
        return;
    json_decref(b->stub);
    json_decref(b->news);
    buf_free(&b->stub_ids);
    free(b);
}

static void write_request(const struct turn *t, const char *model,
                          __attribute__((unused)) struct span chat, struct buf *out)
{
    const json_t *sampling = t->options.sampling;
    bool has_news = t->errand == &WITH_NEWS;
    json_t *messages = json_copy(t->bridge->stub);
    if (has_news)
        json_array_extend(messages, t->bridge->news);
    json_t *body =
        json_pack("{so so sb sO* sO* sO*}", "model", json_of_span(span_of(model)), "messages",
                  messages, "add_generation_prompt", has_news, "tools", t->options.tools,
                  "chat_template", json_object_get(sampling, "chat_template"),
                  "chat_template_kwargs", json_object_get(sampling, "chat_template_kwargs"));
    json_write(out, mem_check(body));
    json_decref(body);
}

static uint32_t end_id_of(const struct bridge *b)
{
    return ids_at(b->ends.earlier, ids_count(b->ends.earlier) - 1);
}

static size_t count_of(struct span ids, uint32_t id)
{
    size_t count = 0;
    for (size_t i = 0; i < ids_count(ids); i++)
        count += ids_at(ids, i) == id;
    return count;
}

/* Empty if there are fewer. */
static struct span after_nth(struct span ids, uint32_t id, size_t n)
{
    size_t at = 0;
    while (n && at < ids_count(ids))
        n -= ids_at(ids, at++) == id;
    return ids_slice(ids, at, ids_count(ids));
}

static struct span last_ids(struct span ids, size_t count)
{
    return ids_slice(ids, ids_count(ids) - (count < ids_count(ids) ? count : ids_count(ids)),
                     ids_count(ids));
}

/* The chat route may open a reply otherwise than /tokenize does, as for `reasoning_effort`. */
static bool opens_reply_alike(const struct bridge *b, struct span added)
{
    size_t ends = count_of(added, end_id_of(b));
    struct span opening = ends ? after_nth(added, end_id_of(b), ends) : last_ids(added, 1);
    struct span prompt = ids_slice(b->ends.earlier, 0, b->ends.prompt_count);
    return opening.size && span_equal(opening, last_ids(prompt, ids_count(opening)));
}

static enum fault skip(struct turn *t, __attribute__((unused)) struct error *why)
{
    t->errand = NULL;
    return FAULT_NONE;
}

static enum fault refuse(struct error *why)
{
    error_set(why, ERROR_FAILED, "/tokenize gave no list of token ids");
    return FAULT_ERROR;
}

/* The end tokens are counted, because what lies between them may change with the news. */
static enum fault take_with_news(struct turn *t, struct span answer, struct error *why)
{
    const struct bridge *b = t->bridge;
    struct buf ids = {0};
    bool ok = reply_parse_tokenized(&ids, answer);
    size_t ends = count_of(buf_span(&b->stub_ids), end_id_of(b));
    struct span tail = after_nth(buf_span(&b->stub_ids), end_id_of(b), ends);
    struct span added = after_nth(buf_span(&ids), end_id_of(b), ends);
    if (ok && added.size > tail.size && span_equal(span_slice(added, 0, tail.size), tail) &&
        opens_reply_alike(b, added)) {
        buf_add_span(&t->prompt_ids, b->ends.earlier);
        buf_add_span(&t->prompt_ids, added);
    }
    t->errand = ok ? NULL : t->errand;
    buf_free(&ids);
    return ok ? FAULT_NONE : refuse(why);
}

static enum fault take_without_news(struct turn *t, struct span answer, struct error *why)
{
    struct bridge *b = t->bridge;
    if (!reply_parse_tokenized(&b->stub_ids, answer))
        return refuse(why);
    bool ends_alike =
        count_of(last_ids(buf_span(&b->stub_ids), MAX_IDS_AFTER_END + 1), end_id_of(b));
    t->errand = ends_alike ? &WITH_NEWS : NULL;
    return FAULT_NONE;
}

static const struct errand WITHOUT_NEWS = {"/tokenize", ABILITY_TOKEN_INPUT, write_request,
                                           take_without_news, skip};
static const struct errand WITH_NEWS = {"/tokenize", ABILITY_TOKEN_INPUT, write_request,
                                        take_with_news, skip};
