#include "base/error.h"

#include "base/text.h"

void error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    char text[2 * sizeof err->text];
    FORMAT_INTO(text, format);
    err->kind = kind;
    text_copy_printable(err->text, sizeof err->text, span_of(text));
}

void error_add_context(struct error *err, const char *format, ...)
{
    char context[sizeof err->text];
    FORMAT_INTO(context, format);
    error_set(err, err->kind, "%s: %s", context, err->text);
}
