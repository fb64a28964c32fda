#include "sim/completion.h"

#include <inttypes.h>
#include <time.h>

#include "sim/guess.h"
#include "sim/tokens.h"

/* Enough for a token's id and logprob, so that a long reply is allocated once. */
enum { USUAL_BYTES_PER_TOKEN = 128 };

struct completion {
    size_t prompt_count;
    struct buf prompt_ids; /* Empty unless they are to be sent. */
    struct message message;
    struct tokens tokens;
    const char *finish_reason;
};

/* The reasoning fills what the answer or the call leaves of the reply's length. */
static void compose(struct completion *c, const struct sim_settings *settings,
                    const struct chat_request *r, int64_t tokens, struct rng *rng)
{
    struct buf closing = {0};
    bool calls = r->may_call_tools && r->turn < (size_t)settings->tool_turns;
    if (calls)
        guess_call(r, rng, message_add_call(&c->message));
    else
        guess_answer(r, rng, &c->message.content, &closing);
    c->finish_reason = calls ? "tool_calls" : "stop";

    tokens_of_reply(&c->message, &c->tokens);
    int64_t room = tokens - (int64_t)(c->tokens.count + tokens_in_text(buf_span(&closing)));
    int64_t least = calls ? 0 : 1;
    guess_reasoning(&c->message.content, (size_t)(room > least ? room : least), rng);
    buf_add_span(&c->message.content, buf_span(&closing));
    tokens_of_reply(&c->message, &c->tokens);
    buf_free(&closing);
}

/* What is left of a reply whose beginning came as part of the prompt. */
static void skip_begun(struct completion *c, size_t begun)
{
    struct message rest = {.role = CHAT_ASSISTANT};
    for (size_t i = begun; i + 1 < c->tokens.count; i++)
        buf_add_span(&rest.content, c->tokens.items[i].text);
    message_free(&c->message);
    c->message = rest;
    tokens_of_reply(&c->message, &c->tokens);
    c->finish_reason = "stop";
}

/* As on a real server, a call that is cut off arrives as text. */
static void cut_short(struct completion *c, size_t limit, const char *finish_reason)
{
    struct message cut = {.role = CHAT_ASSISTANT};
    for (size_t i = 0; i < limit; i++)
        buf_add_span(&cut.content, c->tokens.items[i].text);
    message_free(&c->message);
    c->message = cut;
    /* Markers that became text now take more tokens, so cut once more. */
    tokens_of_reply(&c->message, &c->tokens);
    c->tokens.count = limit;
    size_t size = 0;
    for (size_t i = 0; i < limit; i++)
        size += c->tokens.items[i].text.size;
    buf_truncate(&c->message.content, size);
    c->finish_reason = finish_reason;
}

bool completion_limit(const struct sim_settings *settings, const struct chat_request *r,
                      size_t prompt, size_t *limit, struct error *err)
{
    int64_t context = settings->context_tokens;
    bool is_vllm = settings->dialect == SIM_VLLM;
    if (is_vllm && context && r->max_tokens > context)
        return error_invalid(
            err, "max_tokens=%" PRId64 " cannot be greater than max_model_len=%" PRId64 ".",
            r->max_tokens, context);
    /* vLLM cuts the reply to what the prompt leaves, where others refuse. */
    int64_t completion = r->max_tokens && !is_vllm ? r->max_tokens : 1;
    size_t room = context ? (size_t)context - prompt : SIZE_MAX;
    *limit = r->max_tokens && (size_t)r->max_tokens < room ? (size_t)r->max_tokens : room;
    if (!context || (int64_t)prompt + completion <= context)
        return true;
    return error_invalid(err,
                         "This model's maximum context length is %" PRId64 " tokens. However, you "
                         "requested %" PRId64 " tokens (%zu in the messages, %" PRId64 " in the "
                         "completion). Please reduce the length of the messages or completion.",
                         context, (int64_t)prompt + completion, prompt, completion);
}

static void write_message(struct buf *out, const struct message *m)
{
    buf_add_text(out, "{\"role\":\"assistant\",\"content\":");
    if (m->content.size)
        json_write_string(out, buf_span(&m->content));
    else
        buf_add_text(out, "null");
    buf_add_text(out, ",\"tool_calls\":[");
    for (size_t i = 0; i < m->call_count; i++) {
        buf_printf(out,
                   "%s{\"id\":\"%s\",\"type\":\"function\",\"function\":{\"name\":", i ? "," : "",
                   buf_text(&m->calls[i].id));
        json_write_string(out, buf_span(&m->calls[i].name));
        buf_add_text(out, ",\"arguments\":");
        json_write_string(out, buf_span(&m->calls[i].arguments));
        buf_add_text(out, "}}");
    }
    buf_add_text(out, "]}");
}

static void write_prompt_ids(struct buf *out, const struct completion *c)
{
    buf_add_text(out, ",\"prompt_token_ids\":");
    buf_add_span(out, c->prompt_ids.size ? buf_span(&c->prompt_ids) : span_of("null"));
}

static void write_choice(struct buf *out, const struct completion *c, enum sim_dialect dialect,
                         const struct chat_request *r)
{
    buf_add_text(out, "{\"index\":0,\"message\":");
    write_message(out, &c->message);
    if (r->wants_logprobs) {
        buf_reserve(out, c->tokens.count * USUAL_BYTES_PER_TOKEN + c->prompt_ids.size);
        buf_add_text(out, ",\"logprobs\":{\"content\":");
        tokens_write_logprobs(out, &c->tokens);
        buf_add_text(out, "}");
    } else {
        buf_add_text(out, ",\"logprobs\":null");
    }
    buf_printf(out, ",\"finish_reason\":\"%s\"", c->finish_reason);
    if (dialect != SIM_OPENAI) {
        buf_add_text(out, dialect == SIM_VLLM ? ",\"token_ids\":" : ",\"response_token_ids\":");
        if (r->wants_ids)
            tokens_write_ids(out, &c->tokens);
        else
            buf_add_text(out, "null");
    }
    if (dialect == SIM_SGLANG)
        write_prompt_ids(out, c);
    buf_add_text(out, "}");
}

static void write_body(struct buf *out, const struct completion *c,
                       const struct sim_settings *settings, const struct chat_request *r,
                       uint64_t id)
{
    buf_printf(out,
               "{\"id\":\"chatcmpl-%016" PRIx64 "\",\"object\":\"chat.completion\","
               "\"created\":%" PRId64 ",\"model\":",
               id, (int64_t)time(NULL));
    json_write_string(out, span_of(r->model ? r->model : settings->model));
    buf_add_text(out, ",\"choices\":[");
    write_choice(out, c, settings->dialect, r);
    buf_printf(out,
               "],\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu,\"completion_tokens\":%zu}",
               c->prompt_count, c->prompt_count + c->tokens.count, c->tokens.count);
    if (settings->dialect == SIM_VLLM)
        write_prompt_ids(out, c);
    buf_add_text(out, "}");
}

bool completion_write(struct buf *out, const struct sim_settings *settings,
                      const struct chat_request *r, struct completion_plan plan, struct rng *rng,
                      struct error *err)
{
    struct completion c = {.message.role = CHAT_ASSISTANT};
    bool sends_prompt_ids = (settings->dialect == SIM_VLLM && r->wants_ids) ||
                            (settings->dialect == SIM_SGLANG && r->wants_prompt_ids);
    if (r->prompt_ids && sends_prompt_ids)
        json_write(&c.prompt_ids, r->prompt_ids);
    c.prompt_count = r->prompt_ids ? json_array_size(r->prompt_ids)
                                   : tokens_of_prompt(r->messages, r->tools,
                                                      sends_prompt_ids ? &c.prompt_ids : NULL);
    size_t limit;
    bool fits = completion_limit(settings, r, c.prompt_count, &limit, err);
    if (fits) {
        compose(&c, settings, r, plan.tokens, rng);
        if (r->begun)
            skip_begun(&c, r->begun);
        if (plan.is_aborted)
            cut_short(&c, plan.sampled, "abort");
        else if (c.tokens.count > limit)
            cut_short(&c, limit, "length");
        write_body(out, &c, settings, r, rng_next(rng));
    }
    buf_free(&c.prompt_ids);
    message_free(&c.message);
    free(c.tokens.items);
    return fits;
}

void completion_write_error(struct buf *out, enum sim_dialect dialect, unsigned status,
                            const char *message)
{
    bool flat = dialect == SIM_SGLANG;
    const char *type = status >= 500   ? "InternalServerError"
                       : status == 429 ? "RateLimitError"
                                       : "BadRequestError";
    buf_add_text(out, flat ? "{\"object\":\"error\",\"message\":" : "{\"error\":{\"message\":");
    json_write_string(out, span_of(message));
    buf_printf(out, ",\"type\":\"%s\",\"param\":null,\"code\":%u}%s", type, status,
               flat ? "" : "}");
}
