/* Reads a chat completion, as vLLM, SGLang, llama.cpp or a hosted API writes it. */
#pragma once

#include <stdint.h>

#include "base/chat.h"

enum { REPLY_MAX_TOOL_CALLS = 1024 };

enum finish {
    FINISH_STOP,
    FINISH_LENGTH,
    FINISH_REPETITION, /* vLLM can cut off a reply that repeats itself. */
    FINISH_FILTERED,
    FINISH_ABORTED, /* The server was told to stop, and what it has sampled is sound. */
    FINISH_BROKEN,  /* It cut the reply short for any other reason of its own. */
};

/* Starts as {0}. */
struct reply {
    struct message message;
    enum finish finish;
    bool names_stop_text; /* The server says which `stop` string it met, if any. */
    struct buf stop_text;
    bool is_sglangs;
    int64_t input_tokens, output_tokens, total_tokens; /* From `usage`; -1 when absent. */
    struct buf prompt_ids;                             /* uint32 */
    struct buf ids;                                    /* uint32 */
    struct buf logprobs;         /* float32; NaN where the server gave no number. */
    struct buf weight_labels;    /* Of the weights that sampled it, each with a NUL. */
    bool ids_came_with_logprobs; /* As llama.cpp gives them, with no prompt ids. */
};

/* `body` must be followed by HTTP_BODY_PADDING readable bytes. Returns NULL, or a constant string
 * that says why it is no chat completion. Either way, free the reply. Not thread-safe. */
const char *reply_parse(struct reply *reply, struct span body);

/* Replaces `ids` with the `tokens` of a body from /tokenize. Returns false if it has none. */
bool reply_parse_tokenized(struct buf *ids, struct span body);

/* From `usage`, or from the ids if that has none; 0 if it has neither. */
uint64_t reply_input_tokens(const struct reply *reply);
uint64_t reply_output_tokens(const struct reply *reply);

void reply_free(struct reply *reply);
