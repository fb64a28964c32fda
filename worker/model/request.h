/* The body of a chat request, which grows with the conversation so that no message is serialised
 * twice. */
#pragma once

#include <stdint.h>

#include "base/chat.h"

struct request {
    struct buf text;
    size_t open_size; /* Up to the end of the last message. */
};

#define REQUEST_NEW_LIMIT_KEY "max_completion_tokens"

/* What may differ each time that a request is sent. */
struct request_closing {
    const char *model;
    const char *cache_salt; /* May be NULL. */
    const char *limit_key;  /* The name that the server wants for `limit`. */
    uint64_t limit;         /* Of tokens; 0 for none. */
    bool asks_for_labels;   /* Of the weights. */
    struct span prompt_ids; /* Which stand in for the messages, unless empty. */
};

/* With only the token limit of `sampling`, which may be NULL, under the name that it has there. */
struct request_closing request_closing_of(const json_t *sampling);

/* Everything that a group's requests share, up to and including the prompt. `tools` and
 * `sampling` may be NULL. */
void request_write_opening(struct buf *out, const json_t *prompt, const json_t *tools,
                           const json_t *sampling, bool tokens);

void request_start(struct request *r, struct span opening);
void request_add(struct request *r, const struct message *message);

/* The whole body, valid until the next call. */
struct span request_finish(struct request *r, const struct request_closing *closing);
