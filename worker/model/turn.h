/* One reply of the model's, from the server's answer until it is whole and checked. No I/O. */
#pragma once

#include "worker/model/dialect.h"

/* Starts as {0}. */
struct turn {
    struct reply reply;
    const struct follow_up *follow_up; /* The request that is needed next, or NULL. */
    struct buf follow_up_body;         /* If empty, it takes the chat request's body. */
};

/* Leaves it as {0}. */
void turn_reset(struct turn *t);

/* Each of these takes the padded body of a successful answer. After a fault the same request can
 * be made again, or the chat request if `follow_up` has become NULL. */

/* Starts afresh. With `tokens`, the reply must have sound ids and logprobs. */
enum fault turn_take_reply(struct turn *t, struct span body, bool tokens, struct error *why);
enum fault turn_take_follow_up(struct turn *t, struct span body, struct error *why);

/* Checks the prompt's ids, or sets the follow-up that fetches them. turn_take_reply does this when
 * it is given `tokens`. */
enum fault turn_find_prompt_ids(struct turn *t, struct error *why);
