/* What turn.h and the errands of a turn share. */
#pragma once

#include "base/json.h"
#include "proto/fault.h"
#include "worker/model/reply.h"
#include "worker/model/weights.h"

/* What only some servers can do. */
enum ability {
    ABILITY_NONE,
    ABILITY_TOKEN_INPUT,
    ABILITY_PARSING, /* Of ids into a message. */
    ABILITY_DETOKENIZING,
    ABILITY_COUNT,
};

struct turn;

/* A request that a turn needs beside the chat request itself. */
struct errand {
    const char *path; /* As url_join takes it. */
    enum ability needs;

    /* `chat` is the body of the turn's chat request. Without this, that is sent. */
    void (*write)(const struct turn *t, const char *model, struct span chat, struct buf *out);

    /* Sets the turn's next errand, unless the answer is of no use. `answer` is padded. */
    enum fault (*take)(struct turn *t, struct span answer, struct error *why);

    /* With `needs`: goes on without it. */
    enum fault (*skip)(struct turn *t, struct error *why);
};

/* The pointers are borrowed, and may be NULL. */
struct turn_options {
    bool tokens;      /* The reply must have sound ids and logprobs. */
    bool token_input; /* The prompt may be sent as ids. */
    const json_t *sampling, *tools;
};

/* Starts as {.options = ...}. */
struct turn {
    struct turn_options options;
    struct weights weights; /* As they were announced when its last request was written. */
    uint64_t limit;         /* Of tokens, in that request; 0 for none. */
    struct reply reply;
    bool is_whole;
    const struct errand *errand;
    struct buf prompt_ids;
    bool were_ids_ignored; /* By the server that answered the last chat request. */
    unsigned discarded;    /* Replies that the same seed would give again. */
    uint64_t room; /* For the whole reply, if a server has said that the limit does not fit. */

    /* For the errands. */
    struct bridge *bridge;
    struct reply *so_far; /* What a server had sampled when it aborted. */
    unsigned aborts, errand_errors;
    struct buf prompt_text;
};
