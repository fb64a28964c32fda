/* How a reply really ended, where the server's label or its text would mislead. */
#pragma once

#include "worker/model/reply.h"

/* `limit` is that of the request, or 0 for none. */

/* Whether it claims to be finished, though by its own counts nothing was sampled. */
bool finish_is_hollow(const struct reply *reply, uint64_t limit);

/* Marks a tool call that the limit cut off, and restores a stop string. With tokens the server must
 * have named that, or they would be rewarded for text which they do not hold. */
void finish_mend(struct reply *reply, uint64_t limit, const json_t *sampling, bool has_tokens);
