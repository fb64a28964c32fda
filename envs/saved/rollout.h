/* A saved rollout, such as a line of vf-eval's results.jsonl. Problems go to `row->err`. */
#pragma once

#include "base/chat.h"
#include "envs/data/row.h"
#include "envs/scoring/score.h"

/* A new example with the row's `answer` and any `prompt` and `info`. */
json_t *saved_example(struct row *row);

/* Such an example also keeps how its rollout ended. Any other leaves `facts` as they are. */
void saved_facts(const json_t *example, struct rollout_facts *facts);

/* Appends the messages of `completion`. A bare string is one assistant message. */
void saved_completion(struct row *row, struct transcript *out);
