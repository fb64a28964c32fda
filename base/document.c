#include "base/document.h"

#include "base/file.h"
#include "base/toml.h"

bool document_load(struct document *doc, const char *path, struct error *err)
{
    *doc = (struct document){.path = mem_strdup(path), .lines = json_object()};
    struct buf text = {0};
    if (file_read(path, DOCUMENT_MAX_BYTES, &text, err)) {
        struct toml_error why;
        doc->root = toml_to_json(buf_text(&text), text.size, doc->lines, &why);
        if (!doc->root)
            error_set(err, ERROR_INVALID, "%s:%u: not valid UTF-8 TOML: %s", path, why.line,
                      why.text);
    }
    buf_free(&text);
    if (!doc->root)
        document_free(doc);
    return doc->root != NULL;
}

void document_free(struct document *doc)
{
    free(doc->path);
    json_decref(doc->root);
    json_decref(doc->lines);
    *doc = (struct document){0};
}
