/* A toy tokenizer and chat template.
 *
 * A token is a word with the space before it, or one other character. Each part of a message is
 * split alone, between marker tokens, so a reply has the same ids when it returns in a prompt. */
#pragma once

#include <stdint.h>

#include "base/chat.h"

struct token {
    struct span text; /* Borrowed. */
    uint32_t id;
};

/* Starts as {0}. */
struct tokens {
    struct token *items;
    size_t count;
    size_t capacity;
};

/* A message of a prompt. Its hash covers all that comes before it too. */
struct prompt_block {
    uint64_t hash;
    size_t tokens;
};

struct prompt_blocks {
    struct prompt_block *items;
    size_t count, tokens;
};

size_t tokens_in_text(struct span text);

/* The size of a request's prompt, up to where the reply begins. Unless `ids` is NULL, the ids are
 * written to it as a JSON list. */
size_t tokens_of_prompt(const json_t *messages, const json_t *tools, struct buf *ids);

/* Writes the same ids, with or without those that open the reply. */
void tokens_of_chat(const json_t *messages, const json_t *tools, bool opens_reply, struct buf *ids);

/* How many ids at the end of a prompt are the beginning of its reply. */
size_t tokens_begun(const json_t *ids);

/* Adds the text of an id that was in a reply with logprobs, or else U+FFFD. */
void tokens_add_text(struct buf *out, int64_t id);

/* The caller frees `items`. */
struct prompt_blocks tokens_in_blocks(const json_t *messages, const json_t *tools, uint64_t salt);

/* Replaces the contents of `out`. The last token is the marker that ends a message. */
void tokens_of_reply(const struct message *reply, struct tokens *out);

/* As JSON lists: ids, and OpenAI's logprob objects. */
void tokens_write_ids(struct buf *out, const struct tokens *tokens);
void tokens_write_logprobs(struct buf *out, const struct tokens *tokens);
