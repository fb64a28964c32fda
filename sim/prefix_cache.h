/* The prompts in a KV cache. Requests share the blocks that their prompts begin with, and a block
 * that nobody holds stays until its room is needed. */
#pragma once

#include "base/seq_map.h"
#include "sim/tokens.h"

struct prefix_cache {
    size_t held_tokens, spare_tokens;

    /* Private. */
    struct seq_map blocks;
    struct list spare; /* The longest unused first. */
};

void prefix_cache_init(struct prefix_cache *c);
void prefix_cache_free(struct prefix_cache *c);

/* How much `held_tokens` would grow. */
size_t prefix_cache_cost(const struct prefix_cache *c, const struct prompt_blocks *prompt);

/* Returns how many of its tokens were there already. */
size_t prefix_cache_hold(struct prefix_cache *c, const struct prompt_blocks *prompt);
void prefix_cache_release(struct prefix_cache *c, const struct prompt_blocks *prompt);

void prefix_cache_trim(struct prefix_cache *c, size_t max_spare_tokens);
