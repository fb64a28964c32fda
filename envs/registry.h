/* The kinds of environment, episode and tool source, and which kind an `id` names. */
#pragma once

#include "envs/env_type.h"
#include "envs/tool_source.h"

extern const struct env_type CUSTOM_TYPE; /* Defined in a TOML file. */
extern const struct env_type HOSTED_TYPE; /* In Python. */
extern const struct episode_type TOOL_CHAT_EPISODE;

/* Reads the `type` of a [[tools]] table. */
const struct tool_source_type *registry_tool_source(struct fields *table);

/* The environments that need no file, from index 0. NULL past the last. */
const struct env_type *registry_built_in_at(size_t index);

/* The type that has the `id`'s extension, or else the built-in one of that name, whatever the
 * letter case, `-` or `_`, with or without `owner/` and `@version`. Any other `id` is taken for a
 * Python package. */
const struct env_type *registry_type_of(const char *id);

/* The type whose own `name` this is, as a run stores it, or NULL. */
const struct env_type *registry_type_named(const char *name);

/* For a `name` that could not be loaded: adds any built-in one that is like it. Returns false. */
bool registry_suggest(const char *name, struct error *err);
