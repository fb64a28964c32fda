#include "sim/tokens.h"

#include "base/rng.h"
#include "base/text.h"
#include "sim/words.h"

enum marker { MARK_START = 1, MARK_END, MARK_BODY, MARK_CALL, MARK_ARGUMENTS, FIRST_WORD_ID };

enum {
    VOCABULARY_SIZE = 32000, /* Ids have at most five digits. */
    LOGPROB_COUNT = 1000,
    HASH_FACTOR = 1000003,
    MAX_WORD_BYTES = 12, /* But a character that has begun is finished. */
};

static const char *const MARKER_TEXTS[] = {
    [MARK_START] = "<|start|>", [MARK_END] = "<|end|>",        [MARK_BODY] = "<|body|>",
    [MARK_CALL] = "<|call|>",   [MARK_ARGUMENTS] = "<|args|>",
};

/* In bytes, of the first token of `text`, which is not empty. */
static size_t token_length(struct span text)
{
    size_t length = 1;
    if (text.data[0] != ' ' && !is_word_byte(text.data[0]))
        return length;
    while (length < text.size && is_word_byte(text.data[length]) &&
           (length < MAX_WORD_BYTES || !text_starts_character(text.data[length])))
        length++;
    return length;
}

/* With a comma. For thousands of ids, printf would be most of the simulator's cost. */
static void write_number(struct buf *out, uint32_t number)
{
    size_t digits = 1 + (number > 9) + (number > 99) + (number > 999) + (number > 9999);
    char *text = buf_extend(out, digits + 1);
    text[digits] = ',';
    for (; digits-- > 0; number /= 10)
        text[digits] = (char)('0' + number % 10);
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
    uint64_t hash;
};

static void add_token(struct sink *sink, struct span text, uint32_t id)
{
    sink->count++;
    sink->hash = sink->hash * HASH_FACTOR + id;
    if (sink->ids)
        write_number(sink->ids, id);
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
        uint64_t word = words_hash(token) % (VOCABULARY_SIZE - FIRST_WORD_ID);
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

size_t tokens_in_text(struct span text)
{
    struct sink sink = {0};
    add_text(&sink, text);
    return sink.count;
}

static size_t add_chat(const json_t *messages, const json_t *tools, bool opens_reply,
                       struct buf *ids)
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
    if (opens_reply)
        add_header(&sink, span_of("assistant"));
    if (ids)
        close_list(ids);
    return sink.count;
}

size_t tokens_of_prompt(const json_t *messages, const json_t *tools, struct buf *ids)
{
    return add_chat(messages, tools, true, ids);
}

void tokens_of_chat(const json_t *messages, const json_t *tools, bool opens_reply, struct buf *ids)
{
    add_chat(messages, tools, opens_reply, ids);
}

size_t tokens_begun(const json_t *ids)
{
    size_t at = json_array_size(ids);
    while (at && json_integer_value(json_array_get(ids, at - 1)) != MARK_BODY)
        at--;
    return json_array_size(ids) - at;
}

static void end_block(struct prompt_blocks *blocks, const struct sink *sink)
{
    blocks->items[blocks->count++] =
        (struct prompt_block){rng_mix(sink->hash), sink->count - blocks->tokens};
    blocks->tokens = sink->count;
}

struct prompt_blocks tokens_in_blocks(const json_t *messages, const json_t *tools, uint64_t salt)
{
    struct sink sink = {.hash = salt};
    struct prompt_blocks blocks = {
        .items = mem_new(json_array_size(messages) + 1, sizeof *blocks.items)};
    if (json_array_size(tools))
        add_tools(&sink, tools);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        add_message(&sink, json_array_get(messages, i));
        end_block(&blocks, &sink);
    }
    add_header(&sink, span_of("assistant"));
    end_block(&blocks, &sink);
    return blocks;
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
        write_number(out, tokens->items[i].id);
    close_list(out);
}

/* The logprob is a function of the id alone, so that a reader can check that the two stayed
 * aligned. Like vLLM's, it is a 32-bit float written with a double's digits. */
static void render_logprob(struct buf *out, const struct token *token)
{
    buf_add_text(out, "{\"token\":");
    json_write_string(out, token->text);
    buf_add_text(out, ",\"logprob\":");
    json_write_real(out, (float)(-(token->id % LOGPROB_COUNT + 1.0) / LOGPROB_COUNT));
    buf_add_text(out, ",\"bytes\":[");
    for (size_t i = 0; i < token->text.size; i++)
        write_number(out, (unsigned char)token->text.data[i]);
    close_list(out);
    buf_add_text(out, ",\"top_logprobs\":[]},");
}

/* Replies use few different words, so each is rendered once, and kept until the process ends. */
static struct rendered {
    struct buf text, json;
} by_id[VOCABULARY_SIZE];

void tokens_add_text(struct buf *out, int64_t id)
{
    bool is_known = id >= 0 && id < VOCABULARY_SIZE && by_id[id].text.size;
    buf_add_span(out, is_known ? buf_span(&by_id[id].text) : span_of("\xEF\xBF\xBD"));
}

static struct span logprob_of(const struct token *token)
{
    struct rendered *kept = &by_id[token->id];
    if (!span_equal(buf_span(&kept->text), token->text)) {
        buf_truncate(&kept->text, 0);
        buf_truncate(&kept->json, 0);
        buf_add_span(&kept->text, token->text);
        render_logprob(&kept->json, token);
    }
    return buf_span(&kept->json);
}

void tokens_write_logprobs(struct buf *out, const struct tokens *tokens)
{
    buf_add_text(out, "[");
    for (size_t i = 0; i < tokens->count; i++)
        buf_add_span(out, logprob_of(&tokens->items[i]));
    close_list(out);
}
