/* The kinds of environment, episode and tool source that are built in. */
#pragma once

#include "envs/env_type.h"
#include "envs/tool_source.h"

extern const struct env_type CUSTOM_TYPE; /* Defined in a TOML file. */
extern const struct episode_type TOOL_CHAT_EPISODE;

/* Reads the `type` of a [[tools]] table. */
const struct tool_source_type *registry_tool_source(struct fields *table);

/* NULL past the last. */
const struct env_type *registry_at(size_t index);

/* Whatever the letter case, `-` or `_`, with or without `owner/` and `@version`. */
const struct env_type *registry_find(const char *id, struct error *err);
