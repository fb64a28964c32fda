#include "worker/model/request.h"

#include <inttypes.h>

#include "base/rng.h"
#include "worker/model/dialects.h"

static bool is_limit(const char *key, const json_t *value)
{
    return json_integer_value(value) > 0 &&
           (strcmp(key, "max_tokens") == 0 || strcmp(key, REQUEST_NEW_LIMIT_KEY) == 0);
}

/* To vLLM and llama.cpp, -1 means none. */
static bool is_seed(const char *key, const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) != -1 && strcmp(key, "seed") == 0;
}

int64_t request_seed_for(int64_t seed, struct draw draw)
{
    const uint64_t parts[] = {draw.task, draw.turn, draw.sampled, draw.discarded};
    uint64_t hash = (uint64_t)seed, any = draw.member;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        hash = rng_mix(hash + 1) ^ parts[i];
        any |= parts[i];
    }
    /* Some servers take only 31 bits. */
    return any ? (int64_t)((rng_mix(hash) + draw.member) & INT32_MAX) : seed;
}

struct request_closing request_closing_of(const json_t *sampling)
{
    const char *key =
        json_object_get(sampling, REQUEST_NEW_LIMIT_KEY) ? REQUEST_NEW_LIMIT_KEY : "max_tokens";
    const json_t *limit = json_object_get(sampling, key), *seed = json_object_get(sampling, "seed");
    return (struct request_closing){
        .limit_key = key,
        .limit = is_limit(key, limit) ? (uint64_t)json_integer_value(limit) : 0,
        .has_seed = is_seed("seed", seed),
        .seed = json_integer_value(seed)};
}

static void write_field(struct buf *out, const char *key, const json_t *value)
{
    json_write_string(out, span_of(key));
    buf_add_text(out, ":");
    json_write(out, value);
    buf_add_text(out, ",");
}

void request_write_opening(struct buf *out, const json_t *prompt, const json_t *tools,
                           const json_t *sampling, bool tokens)
{
    buf_add_text(out, "{");
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)sampling, key, value)
        if (!is_limit(key, value) && !is_seed(key, value))
            write_field(out, key, value);
    if (json_array_size(tools))
        write_field(out, "tools", tools);
    if (tokens)
        dialects_add_token_fields(out);
    buf_add_text(out, "\"messages\":");
    json_write(out, prompt);
    buf_truncate(out, out->size - strlen("]"));
}

void request_start(struct request *r, struct span opening)
{
    enum { USUAL_CLOSING_BYTES = 192 };
    buf_reserve(&r->text, opening.size + USUAL_CLOSING_BYTES);
    buf_add_span(&r->text, opening);
    r->open_size = r->text.size;
}

static void write_text(struct buf *out, const char *before, struct span text)
{
    buf_add_text(out, before);
    json_write_string(out, text);
}

struct span request_arguments_of(const struct tool_call *call)
{
    struct error ignored;
    json_t *parsed = json_parse(buf_span(&call->arguments), &ignored);
    bool usable = json_is_object(parsed);
    json_decref(parsed);
    return usable ? buf_span(&call->arguments) : span_of("{}");
}

static void write_echoed(struct buf *out, json_t *echoed)
{
    const char *key;
    json_t *value;
    json_object_foreach (echoed, key, value) {
        buf_printf(out, ",\"%s\":", key);
        json_write(out, value);
    }
}

void request_add(struct request *r, const struct message *message)
{
    struct buf *out = &r->text;
    buf_truncate(out, r->open_size);
    write_text(out, ",{\"role\":", span_of(chat_role_name(message->role)));
    write_text(out, ",\"content\":", buf_span(&message->content));
    if (message->reasoning.size) {
        buf_printf(
            out, ",\"%s\":", message->reasoning_key ? message->reasoning_key : "reasoning_content");
        json_write_string(out, buf_span(&message->reasoning));
    }
    write_echoed(out, message->echoed);
    if (message->role == CHAT_TOOL)
        write_text(out, ",\"tool_call_id\":", buf_span(&message->tool_call_id));
    for (size_t i = 0; i < message->call_count; i++) {
        const struct tool_call *call = &message->calls[i];
        write_text(out, i ? ",{\"id\":" : ",\"tool_calls\":[{\"id\":", buf_span(&call->id));
        write_text(out, ",\"type\":\"function\",\"function\":{\"name\":", buf_span(&call->name));
        write_text(out, ",\"arguments\":", request_arguments_of(call));
        buf_add_text(out, "}");
        write_echoed(out, call->echoed);
        buf_add_text(out, "}");
    }
    buf_add_text(out, message->call_count ? "]}" : "}");
    r->open_size = out->size;
}

/* vLLM refuses a longer salt. Its end is kept, because the version is there. */
static struct span usable_salt(struct span salt)
{
    enum { MAX_SALT_BYTES = 128 };
    return span_slice(salt, salt.size > MAX_SALT_BYTES ? salt.size - MAX_SALT_BYTES : 0, salt.size);
}

/* A copy, after the whole body, since another server may take that. */
static struct span without_reasoning(struct buf *text)
{
    json_t *body = json_parse(buf_span(text), &(struct error){0}), *message;
    if (!body)
        return buf_span(text);
    size_t index, start = text->size;
    json_array_foreach (json_object_get(body, "messages"), index, message) {
        json_object_del(message, "reasoning");
        json_object_del(message, "reasoning_content");
    }
    json_write(text, body);
    json_decref(body);
    return span_slice(buf_span(text), start, text->size);
}

struct span request_finish(struct request *r, const struct request_closing *closing)
{
    buf_truncate(&r->text, r->open_size);
    write_text(&r->text, "],\"model\":", span_of(closing->model));
    if (closing->limit)
        buf_printf(&r->text, ",\"%s\":%" PRIu64, closing->limit_key, closing->limit);
    if (closing->has_seed)
        buf_printf(&r->text, ",\"seed\":%" PRId64, closing->seed);
    if (closing->cache_salt)
        write_text(&r->text, ",\"cache_salt\":", usable_salt(span_of(closing->cache_salt)));
    if (closing->asks_for_labels)
        dialects_add_label_fields(&r->text);
    if (closing->prompt_ids.size)
        dialects_add_prompt_ids(&r->text, closing->prompt_ids);
    buf_add_text(&r->text, "}");
    return closing->omits_reasoning ? without_reasoning(&r->text) : buf_span(&r->text);
}
