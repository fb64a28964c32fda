/* One reply of the model's, from the first request for it until it is whole and checked. No I/O.
 *
 * Until `is_whole`, the caller sends the `errand` if there is one, and otherwise the chat request,
 * with `prompt_ids` if there are any. After a fault it does the same. */
#pragma once

#include "worker/model/turn_state.h"

/* Leaves it as {0}. */
void turn_reset(struct turn *t);

/* `chat` is the chat request's body. The result lasts as long as that and `storage` do. */
struct span turn_errand_body(const struct turn *t, const char *model, struct span chat,
                             struct buf *storage);

/* Takes the padded body of a successful answer. */
enum fault turn_take(struct turn *t, struct span body, struct error *why);

/* Checks the prompt's ids, or sets the errand that fetches them. With `tokens`, turn_take does. */
enum fault turn_find_prompt_ids(struct turn *t, struct error *why);

/* Its next request is the chat request, with no ids, and what was sampled so far is dropped. */
void turn_fall_back_to_text(struct turn *t);
