/* Writes requests and reads refusals by every entry of proto/dialect_table.h at once. */
#pragma once

#include "proto/fault.h"

/* As fault_of_http, for an inference server, which may report an error with status 200. */
enum fault dialects_fault_of(const struct http_reply *reply, const char *const *headers,
                             struct error *why);

void dialects_add_token_fields(struct buf *request);

/* Each field has a comma before it. */
void dialects_add_label_fields(struct buf *request);
void dialects_add_prompt_ids(struct buf *request, struct span ids);

/* The name that this server is known to want for the token limit, or NULL. */
const char *dialects_limit_key(const char *base_url);

/* The context's length in an answer to /v1/models, or 0. */
uint64_t dialects_listed_context(struct span listing);

struct crowding {
    uint64_t context, room; /* The room for a reply is 0 unless the prompt was counted exactly. */
};

/* From the body of a FAULT_CROWDED, for a request that had this token limit. */
struct crowding dialects_read_crowding(struct span body, uint64_t limit);
