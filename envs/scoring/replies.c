#include "envs/scoring/replies.h"

#include "base/text.h"

static struct span restore(const struct message *m, struct buf *storage)
{
    if (!m->reasoning.size)
        return buf_span(&m->content);
    buf_add_text(storage, THINK_OPEN);
    buf_add_span(storage, buf_span(&m->reasoning));
    /* Reasoning with nothing after it was cut off, so its block stays open. */
    if (m->content.size || m->call_count)
        buf_add_text(storage, THINK_CLOSE);
    buf_add_span(storage, buf_span(&m->content));
    return buf_span(storage);
}

struct replies replies_of(const struct transcript *completion)
{
    struct replies replies = {
        .texts = mem_new(completion->count + 1, sizeof *replies.texts),
        .restored = mem_new(completion->count + 1, sizeof *replies.restored),
    };
    for (size_t i = 0; i < completion->count; i++) {
        const struct message *m = &completion->messages[i];
        if (m->role != CHAT_ASSISTANT)
            continue;
        replies.texts[replies.count] = restore(m, &replies.restored[replies.count]);
        replies.count++;
    }
    return replies;
}

void replies_free(struct replies *replies)
{
    for (size_t i = 0; i < replies->count; i++)
        buf_free(&replies->restored[i]);
    free(replies->restored);
    free(replies->texts);
    *replies = (struct replies){0};
}

struct span replies_last(const struct replies *replies)
{
    return replies->count ? replies->texts[replies->count - 1] : span_of("");
}

bool reply_ends_in_thought(struct span reply)
{
    return text_starts_with(text_trim(reply), THINK_OPEN) &&
           text_find(reply, THINK_CLOSE, 0) == TEXT_NOT_FOUND;
}

struct span reply_thought(struct span reply)
{
    size_t close = text_find_last(reply, THINK_CLOSE);
    struct span thought = span_slice(reply, 0, close == TEXT_NOT_FOUND ? 0 : close);
    size_t open = text_find(thought, THINK_OPEN, 0);
    if (open != TEXT_NOT_FOUND)
        thought = span_slice(thought, open + strlen(THINK_OPEN), thought.size);
    return text_trim(thought);
}

struct span reply_after_thought(struct span reply)
{
    size_t close = text_find_last(reply, THINK_CLOSE);
    if (close == TEXT_NOT_FOUND)
        return reply;
    return span_slice(reply, close + strlen(THINK_CLOSE), reply.size);
}
