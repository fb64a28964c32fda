#include "sim/prefix_cache.h"

struct block {
    struct seq_entry entry;
    struct list spare;
    size_t tokens, holders;
};

static struct block *find(const struct prefix_cache *c, const struct prompt_block *wanted)
{
    return (struct block *)seq_map_find(&c->blocks, wanted->hash);
}

void prefix_cache_init(struct prefix_cache *c)
{
    *c = (struct prefix_cache){0};
    seq_map_init(&c->blocks);
    list_init(&c->spare);
}

void prefix_cache_free(struct prefix_cache *c)
{
    list_foreach (node, &c->blocks.all)
        free(seq_entry_of(node));
    seq_map_free(&c->blocks);
}

size_t prefix_cache_cost(const struct prefix_cache *c, const struct prompt_blocks *prompt)
{
    size_t cost = 0;
    for (size_t i = 0; i < prompt->count; i++) {
        const struct block *b = find(c, &prompt->items[i]);
        cost += b && b->holders ? 0 : prompt->items[i].tokens;
    }
    return cost;
}

size_t prefix_cache_hold(struct prefix_cache *c, const struct prompt_blocks *prompt)
{
    size_t found = 0;
    for (size_t i = 0; i < prompt->count; i++) {
        struct block *b = find(c, &prompt->items[i]);
        if (b) {
            found += b->tokens;
            c->spare_tokens -= b->holders ? 0 : b->tokens;
            list_remove(&b->spare);
        } else {
            b = mem_new(1, sizeof *b);
            *b = (struct block){.entry.seq = prompt->items[i].hash,
                                .tokens = prompt->items[i].tokens};
            list_init(&b->spare);
            seq_map_add(&c->blocks, &b->entry);
        }
        c->held_tokens += b->holders++ ? 0 : b->tokens;
    }
    return found;
}

/* From its end, so that no block outlasts the one before it. */
void prefix_cache_release(struct prefix_cache *c, const struct prompt_blocks *prompt)
{
    for (size_t i = prompt->count; i-- > 0;) {
        struct block *b = find(c, &prompt->items[i]);
        if (--b->holders)
            continue;
        c->held_tokens -= b->tokens;
        c->spare_tokens += b->tokens;
        list_append(&c->spare, &b->spare);
    }
}

void prefix_cache_trim(struct prefix_cache *c, size_t max_spare_tokens)
{
    while (c->spare_tokens > max_spare_tokens) {
        struct block *b = CONTAINER_OF(list_pop(&c->spare), struct block, spare);
        c->spare_tokens -= b->tokens;
        seq_map_remove(&c->blocks, &b->entry);
        free(b);
    }
}
