/* Goes on with a reply that the server aborted, as it does for new weights.
 *
 * The next request's prompt is the old one and the ids so far. The server parses only what it
 * samples next, so after each piece the ids so far are parsed whole. If that cannot be done
 * exactly, the turn is sampled again; and so that no more is wasted, that shows after the first
 * piece. */
#pragma once

#include "worker/model/turn_state.h"

#define CONTINUATION_ABORTED "the server aborted the reply"

/* Of the turn's reply, which was aborted. */
bool continuation_is_possible(const struct turn *t);

/* Puts what came before in front of the turn's checked reply, and sets the errand that parses it.
 */
void continuation_join(struct turn *t);

/* How many tokens the next request need not sample. */
size_t continuation_sampled(const struct turn *t);

/* The turn is then sampled from its start. */
void continuation_drop(struct turn *t);
