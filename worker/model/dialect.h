/* What differs between kinds of inference server. No server is asked which kind it is, since a
 * gateway may hide several: every request carries what any of them needs, and a reply is held
 * against all. To add one, define a `struct dialect` in a file of its own, and list it in
 * dialects.c. */
#pragma once

#include "worker/model/fault.h"
#include "worker/model/reply.h"

/* A further request that a reply needs before it is whole. */
struct follow_up {
    const char *path; /* As url_join takes it. */
    /* Completes `reply`, or writes the body of the next follow-up. */
    bool (*take)(struct reply *reply, struct span answer, struct buf *next_body, struct error *why);
};

/* Every field is optional. */
struct dialect {
    const struct fault_rule *rules;
    const char *token_fields; /* What a request needs for token ids, each with its comma. */
    const char *(*limit_key)(const char *base_url); /* NULL for a server that is not its own. */

    /* The first is sent the chat request's body. They end with a row of zeros. */
    const struct follow_up *(*follow_ups)(const struct reply *reply);
};
