/* How a reply really ended, where the server's label or its text would mislead. */
#pragma once

#include "worker/model/reply.h"

/* `limit` is that of the request, or 0 for none. */

/* Whether it claims to be finished, though by its own counts nothing was sampled. */
bool ending_is_hollow(const struct reply *reply, uint64_t limit);

/* Marks a tool call that the limit cut off. Puts back a `stop` string of `sampling`, which servers
 * leave out, if it closes a tag, a bracket or a fence that the reply opened. */
void ending_mend(struct reply *reply, uint64_t limit, const json_t *sampling);
