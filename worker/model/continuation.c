#include "worker/model/continuation.h"

#include <ctype.h>

#include "base/text.h"
#include "worker/model/ids.h"
#include "worker/model/request.h"

enum { MAX_ABORTS = 64 };

static const struct errand PARSE, DETOKENIZE;

/* Others, such as `stop`, a grammar or a presence penalty, would forget the reply's beginning. */
static bool treats_prompt_and_reply_alike(const char *key, const json_t *value)
{
    static const char *const KEYS[] = {"temperature",
                                       "top_p",
                                       "top_k",
                                       "min_p",
                                       "repetition_penalty",
                                       "logit_bias",
                                       "seed",
                                       "max_tokens",
                                       REQUEST_NEW_LIMIT_KEY,
                                       "ignore_eos",
                                       "stop_token_ids",
                                       "top_logprobs",
                                       "chat_template_kwargs",
                                       "reasoning_effort",
                                       "priority",
                                       "user"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (strcmp(key, KEYS[i]) == 0)
            return true;
    return json_is_null(value) || (json_is_number(value) && json_number_value(value) == 0);
}

size_t continuation_sampled(const struct turn *t)
{
    return t->so_far ? ids_count(buf_span(&t->so_far->ids)) : 0;
}

/* vLLM gives those a grammar of its own. */
static bool has_strict_tool(const json_t *tools)
{
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (json_is_true(
                json_object_get(json_object_get(json_array_get(tools, i), "function"), "strict")))
            return true;
    return false;
}

bool continuation_is_possible(const struct turn *t)
{
    uint64_t limit = request_closing_of(t->options.sampling).limit;
    size_t sampled = ids_count(buf_span(&t->reply.ids));
    bool ok = t->options.token_input && t->aborts < MAX_ABORTS && sampled &&
              !has_strict_tool(t->options.tools) && t->reply.prompt_ids.size &&
              (!limit || continuation_sampled(t) + sampled < limit);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)t->options.sampling, key, value)
        ok = ok && treats_prompt_and_reply_alike(key, value);
    return ok;
}

static void prepend(struct buf *to, const struct buf *before)
{
    struct buf joined = {0};
    buf_add_span(&joined, buf_span(before));
    buf_add_span(&joined, buf_span(to));
    buf_free(to);
    *to = joined;
}

void continuation_join(struct turn *t)
{
    struct reply *reply = &t->reply;
    if (t->so_far) {
        buf_truncate(&reply->prompt_ids, t->so_far->prompt_ids.size);
        prepend(&reply->ids, &t->so_far->ids);
        prepend(&reply->logprobs, &t->so_far->logprobs);
        prepend(&reply->message.content, &t->so_far->message.content);
        prepend(&reply->message.reasoning, &t->so_far->message.reasoning);
        if (!reply->message.reasoning_key)
            reply->message.reasoning_key = t->so_far->message.reasoning_key;
        reply->input_tokens = reply->output_tokens = -1;
    }
    t->aborts += reply->finish == FINISH_ABORTED;
    t->is_whole = false;
    t->errand = &PARSE;
}

void continuation_drop(struct turn *t)
{
    if (!t->so_far)
        return;
    buf_truncate(&t->prompt_ids, t->so_far->prompt_ids.size);
    reply_free(t->so_far);
    free(t->so_far);
    t->so_far = NULL;
}

static enum fault sample_again(struct turn *t, struct error *why)
{
    continuation_drop(t);
    t->errand = NULL;
    error_set(why, ERROR_FAILED,
              CONTINUATION_ABORTED ", and cannot parse one that is continued; "
                                   "start vLLM with --enable-scale-out to keep such replies");
    return FAULT_UNAVAILABLE;
}

static enum fault accept_message(struct turn *t)
{
    t->errand = NULL;
    t->is_whole = t->reply.finish != FINISH_ABORTED;
    if (t->is_whole)
        return FAULT_NONE;
    continuation_drop(t);
    t->so_far = mem_new(1, sizeof *t->so_far);
    *t->so_far = t->reply;
    t->reply = (struct reply){0};
    buf_truncate(&t->prompt_ids, 0);
    buf_add_span(&t->prompt_ids, buf_span(&t->so_far->prompt_ids));
    buf_add_span(&t->prompt_ids, buf_span(&t->so_far->ids));
    return FAULT_NONE;
}

static void open_body(struct buf *out, const char *model)
{
    buf_add_text(out, "{\"model\":");
    json_write_string(out, span_of(model));
}

static void write_parse(const struct turn *t, const char *model, struct span chat, struct buf *out)
{
    open_body(out, model);
    buf_printf(out,
               ",\"generate_response\":{\"request_id\":\"rollq\",\"choices\":[{\"index\":0,"
               "\"finish_reason\":\"%s\",\"token_ids\":",
               t->reply.finish == FINISH_STOP ? "stop" : "length");
    ids_write(out, buf_span(&t->reply.ids));
    buf_add_text(out, "}]},\"prompt_token_ids\":");
    ids_write(out, buf_span(&t->reply.prompt_ids));
    buf_add_text(out, ",\"chat_request\":");
    buf_add_span(out, chat);
    buf_add_text(out, "}");
}

static enum fault take_parsed(struct turn *t, struct span answer, struct error *why)
{
    struct reply parsed = {0};
    const char *problem = reply_parse(&parsed, answer);
    if (problem) {
        error_set(why, ERROR_FAILED, "%s gave no chat completion: %s", PARSE.path, problem);
    } else {
        message_free(&t->reply.message);
        t->reply.message = parsed.message;
        parsed.message = (struct message){0};
    }
    reply_free(&parsed);
    return problem ? FAULT_ERROR : accept_message(t);
}

/* Where the server would have nothing to split off, the text is the message. */
static enum fault do_without_parser(struct turn *t, struct error *why)
{
    if (json_array_size(t->options.tools) || t->reply.message.reasoning.size)
        return sample_again(t, why);
    t->errand = &DETOKENIZE;
    return FAULT_NONE;
}

static void write_detokenize(const struct turn *t, const char *model,
                             __attribute__((unused)) struct span chat, struct buf *out)
{
    struct span ids = buf_span(&t->reply.ids);
    open_body(out, model);
    buf_add_text(out, ",\"tokens\":");
    ids_write(out, ids_slice(ids, 0, ids_count(ids) - (t->reply.finish == FINISH_STOP)));
    buf_add_text(out, "}");
}

static size_t next_ascii(struct span text, size_t at)
{
    while (at < text.size && !isascii(text.data[at]))
        at++;
    return at;
}

/* A character that was cut in two is all that the pieces may have lost. */
static bool has_same_ascii(struct span a, struct span b)
{
    size_t i = next_ascii(a, 0), j = next_ascii(b, 0);
    while (i < a.size && j < b.size && a.data[i] == b.data[j]) {
        i = next_ascii(a, i + 1);
        j = next_ascii(b, j + 1);
    }
    return i == a.size && j == b.size;
}

static enum fault take_text(struct turn *t, struct span answer, struct error *why)
{
    json_t *root = json_parse(answer, why), *prompt = json_object_get(root, "prompt");
    struct buf *content = &t->reply.message.content;
    struct span text = json_span(prompt);
    /* Some tokenizers drop the first space of a text that has no prompt before it. */
    size_t kept = text_starts_with(buf_span(content), " ") && !text_starts_with(text, " ");
    enum fault fault = FAULT_ERROR;
    if (!json_is_string(prompt)) {
        error_set(why, ERROR_FAILED, "%s gave no text", DETOKENIZE.path);
    } else if (!has_same_ascii(span_slice(buf_span(content), kept, content->size), text)) {
        fault = sample_again(t, why);
    } else {
        buf_truncate(content, kept);
        buf_add_span(content, text);
        fault = accept_message(t);
    }
    json_decref(root);
    return fault;
}

static const struct errand PARSE = {"chat/completions/derender", ABILITY_PARSING, write_parse,
                                    take_parsed, do_without_parser};
static const struct errand DETOKENIZE = {"/detokenize", ABILITY_DETOKENIZING, write_detokenize,
                                         take_text, sample_again};
