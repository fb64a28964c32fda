/* What the model is first told, where only a started episode knows that. These block, and close
 * each episode that they start. */
#pragma once

#include "envs/env.h"

/* Gives `example` its `prompt`, if that is empty. */
bool preview_fill_prompt(struct env *env, json_t *example, struct error *err);

/* Returns a new object with `prompt` and any `tools`, or NULL. Warns if the prompt comes from the
 * episode, and a second episode has another. */
json_t *preview_check(struct env *env, const json_t *example, struct error *err);

/* Prints the beginning of each message of that. */
void preview_print(const json_t *opening);
