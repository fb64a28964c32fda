#include "sim/tokens.h"

#include <ctype.h>

enum marker { MARK_START = 1, MARK_END, MARK_BODY, MARK_CALL, MARK_ARGUMENTS, FIRST_WORD_ID };

enum {
    VOCABULARY_SIZE = 32000,
    LOGPROB_COUNT = 1000,
    MAX_WORD_BYTES = 12,
    MAX_TOKEN_BYTES = MAX_WORD_BYTES + 3, /* A character that has begun is finished. */
    MAX_ID_BYTES = 6,                     /* With its comma. */
};

static const char *const MARKER_TEXTS[] = {
    [MARK_START] = "<|start|>", [MARK_END] = "<|end|>",        [MARK_BODY] = "<|body|>",
    [MARK_CALL] = "<|call|>",   [MARK_ARGUMENTS] = "<|args|>",
};

uint64_t hash_of_text(struct span text)
{
    uint64_t hash = 0xCBF29CE484222325U; /* FNV-1a. */
    for (size_t i = 0; i < text.size; i++)
        hash = (hash ^ (unsigned char)text.data[i]) * 0x100000001B3U;
    return hash;
}

struct span content_of(const json_t *message)
{
    json_t *content = json_object_get(message, "content");
    if (json_array_size(content))
        content = json_object_get(json_array_get(content, json_array_size(content) - 1), "text");
    return json_span(content);
}

static bool is_word_byte(char byte)
{
    return (byte & 0x80) || isalnum((unsigned char)byte);
}

size_t token_length(struct span text)
{
    size_t length = 1;
    if (text.data[0] != ' ' && !is_word_byte(text.data[0]))
        return length;
    while (length < text.size && is_word_byte(text.data[length]) &&
           (length < MAX_WORD_BYTES || (text.data[length] & 0xC0) == 0x80))
        length++;
    return length;
}

/* Replies are mostly numbers, and printf would be most of the simulator's cost. */
static char *put_number(char *out, uint32_t number)
{
    size_t digits = 1;
    for (uint32_t rest = number; rest >= 10; rest /= 10)
        digits++;
    for (size_t i = digits; i-- > 0; number /= 10)
        out[i] = (char)('0' + number % 10);
    out[digits] = ',';
    return out + digits + 1;
}

static void write_id(struct buf *out, uint32_t id)
{
    char text[MAX_ID_BYTES];
    buf_add(out, text, (size_t)(put_number(text, id) - text));
}

/* Every element was written with a comma after it. */
static void close_list(struct buf *out)
{
    if (out->data[out->size - 1] == ',')
        buf_truncate(out, out->size - 1);
    buf_add_text(out, "]");
}

/* Tokens are counted, and also kept or written where that is set. */
struct sink {
    size_t count;
    struct tokens *kept;
    struct buf *ids;
};

static void add_token(struct sink *sink, struct span text, uint32_t id)
{
    sink->count++;
    if (sink->ids)
        write_id(sink->ids, id);
    struct tokens *kept = sink->kept;
    if (kept) {
        kept->items = mem_grow(kept->items, kept->count, &kept->capacity, sizeof *kept->items);
        kept->items[kept->count++] = (struct token){text, id};
    }
}

static void add_marker(struct sink *sink, enum marker marker)
{
    add_token(sink, span_of(MARKER_TEXTS[marker]), marker);
}

static void add_text(struct sink *sink, struct span text)
{
    while (text.size) {
        struct span token = {text.data, token_length(text)};
        uint64_t word = hash_of_text(token) % (VOCABULARY_SIZE - FIRST_WORD_ID);
        add_token(sink, token, FIRST_WORD_ID + (uint32_t)word);
        text = span_slice(text, token.size, text.size);
    }
}

static void add_call(struct sink *sink, struct span name, struct span arguments)
{
    add_marker(sink, MARK_CALL);
    add_text(sink, name);
    add_marker(sink, MARK_ARGUMENTS);
    add_text(sink, arguments);
}

static void add_header(struct sink *sink, struct span role)
{
    add_marker(sink, MARK_START);
    add_text(sink, role);
    add_marker(sink, MARK_BODY);
}

static void add_message(struct sink *sink, const json_t *message)
{
    add_header(sink, json_span(json_object_get(message, "role")));
    json_t *content = json_object_get(message, "content");
    add_text(sink, json_span(content));
    size_t index;
    json_t *item;
    json_array_foreach (content, index, item)
        add_text(sink, json_span(json_object_get(item, "text")));
    json_t *calls = json_object_get(message, "tool_calls");
    json_array_foreach (calls, index, item) {
        json_t *function = json_object_get(item, "function");
        add_call(sink, json_span(json_object_get(function, "name")),
                 json_span(json_object_get(function, "arguments")));
    }
    add_marker(sink, MARK_END);
}

static void add_tools(struct sink *sink, const json_t *tools)
{
    struct buf text = {0};
    json_write(&text, tools);
    add_header(sink, span_of("tools"));
    add_text(sink, buf_span(&text));
    add_marker(sink, MARK_END);
    buf_free(&text);
}

size_t tokens_of_prompt(const json_t *messages, const json_t *tools, struct buf *ids)
{
    struct sink sink = {.ids = ids};
    if (ids)
        buf_add_text(ids, "[");
    if (json_array_size(tools))
        add_tools(&sink, tools);
    size_t index;
    json_t *message;
    json_array_foreach (messages, index, message)
        add_message(&sink, message);
    add_header(&sink, span_of("assistant"));
    if (ids)
        close_list(ids);
    return sink.count;
}

void tokens_of_reply(const struct message *reply, struct tokens *out)
{
    out->count = 0;
    struct sink sink = {.kept = out};
    add_text(&sink, buf_span(&reply->content));
    for (size_t i = 0; i < reply->call_count; i++)
        add_call(&sink, buf_span(&reply->calls[i].name), buf_span(&reply->calls[i].arguments));
    add_marker(&sink, MARK_END);
}

void tokens_write_ids(struct buf *out, const struct tokens *tokens)
{
    buf_add_text(out, "[");
    for (size_t i = 0; i < tokens->count; i++)
        write_id(out, tokens->items[i].id);
    close_list(out);
}

/* A function of the id alone, so that a reader can check that the two stayed aligned. Like vLLM's,
 * it is a 32-bit float written with a double's digits. */
static const char *logprob_of(uint32_t id)
{
    static char texts[LOGPROB_COUNT][32];
    uint32_t rank = id % LOGPROB_COUNT;
    if (!texts[rank][0]) {
        struct buf text = {0};
        json_write_real(&text, (float)(-(rank + 1.0) / LOGPROB_COUNT));
        memcpy(texts[rank], text.data, text.size);
        buf_free(&text);
    }
    return texts[rank];
}

static void write_logprob(struct buf *out, const struct token *token)
{
    buf_add_text(out, "{\"token\":");
    json_write_string(out, token->text);
    char rest[4 * MAX_TOKEN_BYTES + 96];
    char *end = stpcpy(rest, ",\"logprob\":");
    end = stpcpy(end, logprob_of(token->id));
    end = stpcpy(end, ",\"bytes\":[");
    for (size_t i = 0; i < token->text.size; i++)
        end = put_number(end, (unsigned char)token->text.data[i]);
    end = stpcpy(end - 1, "],\"top_logprobs\":[]},");
    buf_add(out, rest, (size_t)(end - rest));
}

void tokens_write_logprobs(struct buf *out, const struct tokens *tokens)
{
    buf_add_text(out, "[");
    for (size_t i = 0; i < tokens->count; i++)
        write_logprob(out, &tokens->items[i]);
    close_list(out);
}
