/* Opening the environment that a command line names. */
#pragma once

#include "envs/env.h"

/* `args` is the JSON text of -a. Paths in it are relative to the current folder. */
struct env *open_env_with_args(const char *id, const char *args, struct error *err);
