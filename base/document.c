#include "base/document.h"

#include "base/file.h"

bool document_load(struct document *doc, const char *path, struct error *err)
{
    *doc = (struct document){.path = mem_strdup(path), .lines = json_object()};
    struct buf text = {0};
    if (file_read(path, DOCUMENT_MAX_BYTES, &text, err))
        document_parse(doc, buf_span(&text), err);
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
    json_decref(doc->origins);
    *doc = (struct document){0};
}
