/* What the model wrote in a rollout, as parsers see it: one text for each assistant message,
 * with any reasoning that the server split off put back as a think block. */
#pragma once

#include "base/chat.h"

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"

struct replies {
    struct span *texts;
    size_t count;
    struct buf *restored; /* Storage for the texts that had reasoning. */
};

/* Borrows from `completion`. */
struct replies replies_of(const struct transcript *completion);
void replies_free(struct replies *replies);

/* Empty if there is none. */
struct span replies_last(const struct replies *replies);

/* Whether the reply opens a think block and never closes it. */
bool reply_ends_in_thought(struct span reply);

/* The text before the last closing think tag, or empty. The opening tag is optional, because
 * some chat templates put it in the prompt. */
struct span reply_thought(struct span reply);

/* The text after the last closing think tag, or the whole reply. */
struct span reply_after_thought(struct span reply);
