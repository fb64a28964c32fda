/* A TOML file as JSON, with the line that each value came from. */
#pragma once

#include "base/json.h"

struct document {
    char *path;
    json_t *root;
    json_t *lines; /* Line numbers by key path, such as "env[0].args.data". */
    /* NULL, unless `root` was rearranged: then the file's own path by each path that moved. */
    json_t *origins;
    /* May be NULL. Appends where a key that its table does not know belongs, if anywhere. */
    void (*locate_key)(const char *key, struct buf *advice);
};

enum { DOCUMENT_MAX_BYTES = 1 << 20 };

/* On failure `doc` is left empty. */
bool document_load(struct document *doc, const char *path, struct error *err);
void document_free(struct document *doc);

/* For document_load. Fills `lines` and sets `root`, with dates and times as strings, or `err`. */
void document_parse(struct document *doc, struct span text, struct error *err);
