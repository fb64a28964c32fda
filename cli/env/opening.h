/* Opening the environment that a command line names, and loading its examples. */
#pragma once

#include "envs/env.h"

/* `args` is the JSON text of -a. Paths in it are relative to the current folder. */
struct env *open_env_with_args(const char *id, const char *args, struct error *err);

/* A new list of at most `limit` examples, where -1 means all. The rest are still checked. */
json_t *load_first_examples(struct env *env, enum env_split split, int64_t limit,
                            struct error *err);
