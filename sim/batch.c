#include "sim/batch.h"

enum { TOKENS_READ_IN_A_STEP = 512 };

static struct sequence *sequence_of(struct list *node)
{
    return CONTAINER_OF(node, struct sequence, link);
}

static size_t used_tokens(const struct batch *b)
{
    return b->prefixes.held_tokens + b->reply_tokens;
}

void batch_init(struct batch *b)
{
    list_init(&b->running);
    list_init(&b->waiting);
    prefix_cache_init(&b->prefixes);
}

void batch_free(struct batch *b)
{
    prefix_cache_free(&b->prefixes);
}

void batch_add(struct batch *b, struct sequence *s)
{
    list_append(&b->waiting, &s->link);
    b->waiting_count++;
}

static void leave(struct batch *b, struct sequence *s)
{
    list_remove(&s->link);
    b->running_count--;
    b->reply_tokens -= s->sampled;
    prefix_cache_release(&b->prefixes, &s->prompt);
}

static void preempt_youngest(struct batch *b)
{
    struct sequence *s = sequence_of(b->running.previous);
    leave(b, s);
    list_append(b->waiting.next, &s->link);
    b->waiting_count++;
    b->totals.preemptions++;
}

/* There must be room for the next token of each that then runs. */
static bool has_room(const struct batch *b, const struct sequence *s)
{
    size_t cost = prefix_cache_cost(&b->prefixes, &s->prompt) + s->sampled;
    return b->running_count < b->slots &&
           used_tokens(b) + cost + b->running_count + 1 <= b->kv_tokens;
}

void batch_admit(struct batch *b)
{
    while (b->waiting_count && has_room(b, sequence_of(b->waiting.next))) {
        struct sequence *s = sequence_of(list_pop(&b->waiting));
        size_t cached = prefix_cache_hold(&b->prefixes, &s->prompt);
        s->unread = s->prompt.tokens - cached + s->sampled;
        b->totals.queried_tokens += s->prompt.tokens;
        b->totals.cached_tokens += cached;
        b->reply_tokens += s->sampled;
        b->waiting_count--;
        b->running_count++;
        list_append(&b->running, &s->link);
    }
}

void batch_step(struct batch *b)
{
    while (used_tokens(b) + b->running_count > b->kv_tokens)
        preempt_youngest(b);
    batch_admit(b);
    list_foreach (node, &b->running) {
        struct sequence *s = sequence_of(node);
        s->unread -= s->unread < TOKENS_READ_IN_A_STEP ? s->unread : TOKENS_READ_IN_A_STEP;
        if (s->unread)
            continue;
        b->reply_tokens++;
        b->totals.sampled_tokens++;
        if (++s->sampled < s->length)
            continue;
        leave(b, s);
        b->on_end(s);
    }
    batch_admit(b);
    prefix_cache_trim(&b->prefixes, b->kv_tokens - used_tokens(b));
}

void batch_abort(struct batch *b)
{
    list_foreach (node, &b->running) {
        leave(b, sequence_of(node));
        b->on_end(sequence_of(node));
    }
    for (; b->waiting_count; b->waiting_count--)
        b->on_end(sequence_of(list_pop(&b->waiting)));
    prefix_cache_trim(&b->prefixes, 0);
}

double batch_kv_usage(const struct batch *b)
{
    return (double)used_tokens(b) / (double)b->kv_tokens;
}
