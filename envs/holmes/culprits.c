#include "envs/holmes/culprits.h"

#include "base/text.h"

/* Rewrites a list of Python string literals with JSON's quotes and escapes. */
static void python_to_json(struct span text, struct buf *out)
{
    char quote = 0;
    for (const char *c = text.data, *end = c + text.size; c < end; c++) {
        if (*c == '\\' && c + 1 < end) {
            c++;
            if (*c == 'x')
                buf_add_text(out, "\\u00");
            else
                buf_printf(out, "%s%c", *c == '\'' ? "" : "\\", *c);
        } else if (quote ? *c == quote : *c == '\'' || *c == '"') {
            quote = quote ? 0 : *c;
            buf_add_text(out, "\"");
        } else if (*c == '"') {
            buf_add_text(out, "\\\"");
        } else {
            buf_add(out, c, 1);
        }
    }
}

static json_t *list_of_text(struct span text)
{
    if (!text_starts_with(text, "["))
        return json_pack("[o]", json_of_span(text));
    struct buf json = {0};
    struct error ignored = {0};
    python_to_json(text, &json);
    json_t *list = json_parse(buf_span(&json), &ignored);
    buf_free(&json);
    return list;
}

json_t *culprits_read(const json_t *value)
{
    json_t *names =
        json_is_string(value) ? list_of_text(text_trim(json_span(value))) : json_deep_copy(value);
    bool ok = json_array_size(names) > 0;
    for (size_t i = 0; i < json_array_size(names); i++)
        ok &= text_trim(json_span(json_array_get(names, i))).size > 0;
    if (ok)
        return names;
    json_decref(names);
    return NULL;
}

bool culprits_include(const json_t *value, struct span name)
{
    json_t *names = culprits_read(value);
    bool found = false;
    for (size_t i = 0; i < json_array_size(names) && !found; i++)
        found = text_equal_folded(text_trim(name), text_trim(json_span(json_array_get(names, i))));
    json_decref(names);
    return found;
}
