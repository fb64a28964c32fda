/* A saved rollout, such as a line of vf-eval's results.jsonl. Problems go to `row->err`. */
#pragma once

#include "base/chat.h"
#include "envs/data/row.h"

/* A new example with the row's `answer` and any `prompt` and `info`. */
json_t *saved_example(struct row *row);

/* Appends the messages of `completion`. A bare string is one assistant message. */
void saved_completion(struct row *row, struct transcript *out);
