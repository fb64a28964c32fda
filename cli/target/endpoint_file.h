/* vf-eval's endpoints.toml: [[endpoint]] tables, where those that share an id are replicas. */
#pragma once

#include "base/document.h"

/* Borrows from the document, except for the two lists, which the caller provides. */
struct endpoint_entry {
    const char *model; /* NULL if the file has no such id. */
    const char *key_variable;
    json_t *base_urls;
    json_t *headers; /* "Name: value" strings. */
};

/* With `required`, an unknown id is an error. `err` must start out clear. */
bool endpoint_file_find(const struct document *doc, const char *id, bool required,
                        struct endpoint_entry *entry, struct error *err);
