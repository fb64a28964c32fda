/* llama.cpp's replies have no prompt ids. Posting the same chat request to /apply-template gives
 * the prompt's text, and posting that to /tokenize gives the ids. */
#pragma once

#include "worker/model/reply.h"

bool prompt_ids_must_be_fetched(const struct reply *reply);

/* Replaces `out` with the body for /tokenize, given the answer of /apply-template. */
bool prompt_ids_write_request(struct buf *out, struct span templated, struct error *why);

/* Completes `reply`, given the answer of /tokenize. */
bool prompt_ids_take(struct reply *reply, struct span tokenized, struct error *why);
