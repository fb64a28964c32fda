/* The body of a chat request, which grows with the conversation so that no message is serialised
 * twice. */
#pragma once

#include "base/chat.h"

struct request {
    struct buf text;
    size_t open_size; /* Up to the end of the last message. */
};

/* Everything that a group's requests share, up to and including the prompt. `tools` and
 * `sampling` may be NULL. */
void request_write_opening(struct buf *out, const json_t *prompt, const json_t *tools,
                           const json_t *sampling, bool tokens);

void request_start(struct request *r, struct span opening);
void request_add(struct request *r, const struct message *message);

/* The whole body, valid until the next call. `cache_salt` may be NULL. */
struct span request_finish(struct request *r, const char *model, const char *cache_salt);

/* OpenAI's own API refuses "max_tokens" for its newer models; some other servers know no other. */
const char *request_token_limit_key(const char *base_url);
