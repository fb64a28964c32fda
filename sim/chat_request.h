/* A chat completion request, read and checked. */
#pragma once

#include <stdint.h>

#include "base/json.h"

/* Everything is borrowed from `root`. */
struct chat_request {
    json_t *root;
    json_t *messages;
    json_t *tools;      /* NULL when none is offered. */
    json_t *prompt_ids; /* In place of those of the messages, or NULL. */
    size_t begun;       /* Of those, the ones that belong to the reply. */
    const char *model;
    struct span cache_salt;
    int64_t max_tokens; /* 0 when there is no limit. */
    bool may_call_tools;
    bool wants_ids, wants_prompt_ids, wants_logprobs;
    bool repeatable; /* It has a seed, or a temperature of 0. */
    int64_t seed;

    struct span instructions;   /* The system message. */
    struct span first_question; /* The first user message. */
    struct span question;       /* The last one, which follows any worked examples. */
    struct span tool_result;    /* The latest since `question`. */
    size_t turn;                /* Replies since `question`. */
};

/* Free `r` whatever the result. Unknown keys are ignored, as real servers ignore them. */
bool chat_request_read(struct chat_request *r, struct span body, bool takes_ids, struct error *err);
void chat_request_free(struct chat_request *r);
