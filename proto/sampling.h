/* Sampling settings: the fields that every request of a source or an evaluation carries.
 *
 * They are one flat table, built in layers, of which the later wins. The token limit keeps the
 * spelling that its layer gave it, max_tokens or max_completion_tokens. */
#pragma once

#include "proto/settings_table.h"

/* A new table: `inherited`, which may be NULL, under the fields of `given` and of its `extra_body`.
 * Null unsets a field. */
json_t *sampling_overlay(const json_t *inherited, const json_t *given);

/* The same for a run file's table, which it closes. `unused` is as for settings_read. */
json_t *sampling_read(struct fields f, const json_t *inherited, struct buf unused[USE_COUNT]);

/* The same for JSON text, whose fields are the server's to judge. Returns NULL on failure. */
json_t *sampling_parse(const char *text, const json_t *inherited, struct error *err);

/* Gives each unset field the value that leaves the model's distribution alone, as a server would
 * otherwise choose one unseen. If `only` is not NULL, just the fields that it has. */
void sampling_add_neutral(json_t *sampling, const json_t *only);

/* Whether a field that is set changes the model's distribution. */
bool sampling_reshapes(const json_t *sampling);

/* The name of a field in which they ask for different things, or NULL. It does not matter how they
 * write numbers or spell the token limit. */
const char *sampling_difference(json_t *stored, json_t *wanted);

/* Removes a field, the token limit in both its spellings. The caller owns the value, if any. */
json_t *sampling_remove(json_t *sampling, const char *name);
