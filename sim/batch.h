/* Continuous batching, as vLLM does it. No I/O, and no clock: the caller takes the steps.
 *
 * Requests start in order, while there is a slot and room in the KV cache. When the cache is full,
 * the youngest goes back to the head of the queue, and has to read its tokens again. */
#pragma once

#include "sim/prefix_cache.h"

/* The caller sets the first part, with the rest zero, and owns the memory. */
struct sequence {
    struct prompt_blocks prompt;
    size_t length; /* Of the reply. With the prompt, it must fit the cache. */

    size_t sampled;
    size_t unread; /* Tokens to be read before the next is sampled. */
    struct list link;
};

struct batch_totals {
    uint64_t preemptions, sampled_tokens, queried_tokens, cached_tokens;
};

/* The caller sets the first part, and then calls batch_init. */
struct batch {
    size_t slots, kv_tokens;
    void (*on_end)(struct sequence *s); /* It has left the batch, whole or not. */

    size_t running_count, waiting_count;
    struct batch_totals totals;

    /* Private. */
    struct list running, waiting;
    struct prefix_cache prefixes;
    size_t reply_tokens; /* In the cache. */
};

void batch_init(struct batch *b);

/* Leaves the sequences alone. */
void batch_free(struct batch *b);

void batch_add(struct batch *b, struct sequence *s);

/* Starts those that wait, as far as there is room. A step does so too. */
void batch_admit(struct batch *b);

/* Each running sequence reads part of its prompt, or samples a token. */
void batch_step(struct batch *b);

/* Ends every sequence, and empties the cache. */
void batch_abort(struct batch *b);

/* From 0 to 1. As in vLLM, prefixes that nobody holds count as free. */
double batch_kv_usage(const struct batch *b);
