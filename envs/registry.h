/* The kinds of environment, episode and tool source that are built in. */
#pragma once

#include "envs/env_type.h"
#include "envs/tool_source.h"

extern const struct env_type CUSTOM_TYPE; /* Defined in a TOML file. */
extern const struct env_type HOSTED_TYPE; /* In Python. */
extern const struct episode_type TOOL_CHAT_EPISODE;

/* Reads the `type` of a [[tools]] table. */
const struct tool_source_type *registry_tool_source(struct fields *table);

/* NULL past the last. */
const struct env_type *registry_at(size_t index);

/* Whatever the letter case, `-` or `_`, with or without `owner/` and `@version`. NULL if it is not
 * built in. */
const struct env_type *registry_find(const char *id);

/* For a `name` that could not be loaded: adds any built-in one that is like it. Returns false. */
bool registry_suggest(const char *name, struct error *err);
