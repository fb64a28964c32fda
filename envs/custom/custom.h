/* Environments that are defined in a TOML file. docs/custom-environments.md gives the format. */
#pragma once

#include "envs/env_type.h"

/* Its `open` reads `env->definition`. */
extern const struct env_type CUSTOM_TYPE;

/* A new copy of a valid definition with only what a worker needs, which holds no path. */
json_t *custom_portable_definition(const json_t *definition, const char *name);

/* Removes the keys that say only how a service is reached. */
void custom_forget_reach(json_t *definition);
