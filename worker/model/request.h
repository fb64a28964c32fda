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
    bool names_base_too;    /* rollq has put that before the adapter's name. */
    const char *cache_salt; /* May be NULL. */
    const char *limit_key;  /* The name that the server wants for `limit`. */
    uint64_t limit;         /* Of tokens; 0 for none. */
    bool has_seed;
    int64_t seed;
    bool omits_reasoning;   /* From the history. */
    bool asks_for_labels;   /* Of the weights. */
    struct span prompt_ids; /* Which stand in for the messages, unless empty. */
};

/* With only the seed and the token limit of `sampling`, which may be NULL. The limit has the name
 * that it has there. */
struct request_closing request_closing_of(const json_t *sampling);

/* Which of the samples that one seed stands for. */
struct draw {
    uint64_t task, member, turn;
    uint64_t sampled, discarded; /* Tokens and replies of that turn. */
};

/* The members of a task get different seeds. The draw that is all zeros gets `seed` itself. */
int64_t request_seed_for(int64_t seed, struct draw draw);

/* Everything that a group's requests share, up to and including the prompt. `tools` and
 * `sampling` may be NULL. */
void request_write_opening(struct buf *out, const json_t *prompt, const json_t *tools,
                           const json_t *sampling, bool tokens);

/* Servers parse the arguments in a history, and refuse the request if they are broken. The record
 * keeps what the model wrote. */
struct span request_arguments_of(const struct tool_call *call);

void request_start(struct request *r, struct span opening);
void request_add(struct request *r, const struct message *message);

/* The whole body, valid until the next call. */
struct span request_finish(struct request *r, const struct request_closing *closing);
