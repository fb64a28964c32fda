/* An example is a JSON object with `prompt` (a list of chat messages), `answer` (a string) and
 * `info` (an object). */
#pragma once

#include "base/json.h"

enum env_split { ENV_TRAIN, ENV_EVAL };

/* Returning false stops the loading, and the callback sets `err`. The example is borrowed. */
typedef bool (*env_example_fn)(void *arg, json_t *example, struct error *err);
