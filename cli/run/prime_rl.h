/* Turns prime-rl's rl.toml into a run file of our own shape. prime_rl.def has its keys. */
#pragma once

#include "proto/settings_table.h"

bool prime_rl_is_shape_of(const struct document *doc);

/* Replaces `doc->root`, and fills `doc->origins` so that later errors name the file's own keys.
 * Keys without effect are listed in `unused`. */
bool prime_rl_translate(struct document *doc, struct buf unused[USE_COUNT], struct error *err);
