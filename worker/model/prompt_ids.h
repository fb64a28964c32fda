/* Fetches the prompt's ids, which llama.cpp's replies lack. Posting the same chat request to
 * /apply-template gives the prompt's text, and posting that to /tokenize gives the ids. */
#pragma once

#include "worker/model/turn_state.h"

/* The first of those errands, or NULL for a reply that they would not help. */
const struct errand *prompt_ids_errand(const struct reply *reply);
