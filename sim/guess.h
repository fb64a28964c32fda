/* What the simulated model says. It reads the prompt for the form of an answer, and guesses. */
#pragma once

#include "base/chat.h"
#include "base/rng.h"
#include "sim/chat_request.h"

/* The text that goes before and after the reasoning. */
void guess_answer(const struct chat_request *r, struct rng *rng, struct buf *opening,
                  struct buf *closing);

/* A call to one of the request's tools. */
void guess_call(const struct chat_request *r, struct rng *rng, struct tool_call *call);

/* Adds exactly `count` tokens of reasoning that says nothing. */
void guess_reasoning(struct buf *out, size_t count, struct rng *rng);
