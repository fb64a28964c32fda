/* The built-in environments. */
#pragma once

#include "envs/env_type.h"

/* Whatever the letter case, `-` or `_`, with or without `owner/` and `@version`. */
const struct env_type *registry_find(const char *id, struct error *err);
