/* The `stop` string that ended a model's reply, which servers leave out of its text. */
#pragma once

#include "base/json.h"

/* Appends one of `sampling`, if it closes a tag, a bracket or a fence that `text` opened. `met` is
 * the one that the server named, empty for none, or NULL if the server does not say. */
void stop_string_restore(struct buf *text, const json_t *sampling, const struct span *met);
