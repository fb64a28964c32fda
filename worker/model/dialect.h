/* What differs between kinds of inference server. No server is asked which kind it is, since a
 * gateway may hide several: every request carries what any of them needs, and a reply is held
 * against all. To add one, define a `struct dialect` in a file of its own, and list it in
 * dialects.c. */
#pragma once

#include "worker/model/reply.h"
#include "worker/model/turn_state.h"

/* Every field is optional. */
struct dialect {
    const struct fault_rule *rules;
    const char *token_fields; /* What a request needs for token ids, each with its comma. */
    const char *label_fields; /* And for the labels of the weights, each after its comma. */
    const char *(*limit_key)(const char *base_url); /* NULL for a server that is not its own. */

    /* What goes before and after a list of ids that stands in for the messages. */
    const char *before_prompt_ids, *after_prompt_ids;

    /* For a reply of its own that lacks the prompt's ids; otherwise NULL. */
    const struct errand *(*prompt_ids_errand)(const struct reply *reply);
};
