/* Names the user's Python code, and decides whether a worker may run it.
 *
 * Code is {"file": PATH} or {"package": MODULE, "id": AS_WRITTEN}. A run stores it without the
 * path, and each worker looks for it among what its own --allow flags name. A package may
 * have `advice`, which is not stored either: what to tell the user if it is not installed. */
#pragma once

#include "base/json.h"

/* `id` is a .py file, relative to `folder`, or else a package, with any `owner/` and `@version`.
 * Returns a new object, or NULL. */
json_t *code_open(const char *id, const char *folder, struct error *err);

/* The file's name without .py, or the package's as written. The caller frees it. */
char *code_name(const json_t *code);

/* The value of --allow that lets a worker on this machine run it. */
const char *code_allowance(const json_t *code);

/* A new copy to store. */
json_t *code_portable(const json_t *code);

/* The reverse of that, or NULL if it is not among `allowed`, which ends with NULL or is NULL. */
json_t *code_find(const json_t *portable, const char *const *allowed, struct error *err);
