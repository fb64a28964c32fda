/* Turns the token ids and logprobs of each reply into training segments. */
#pragma once

#include "proto/fault.h"
#include "proto/record.h"
#include "worker/model/reply.h"

/* The sampled part and the prompt are checked apart, because llama.cpp gives the prompt later. */
enum fault segments_check_sample(const struct reply *reply, struct error *why);
enum fault segments_check_prompt(const struct reply *reply, struct error *why);

/* Adds a checked reply. It joins the open segment only if its prompt extends that exactly. */
void segments_add(struct rollout_record *record, const struct reply *reply);

/* Of all their arrays. */
size_t segments_bytes(const struct rollout_record *record);

void segments_free(struct rollout_record *record);
