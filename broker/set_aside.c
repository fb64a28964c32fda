#include "broker/set_aside.h"

#include "base/text.h"
#include "proto/wire.h"

static bool has_url(const json_t *list, const json_t *url)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_object_get(json_array_get(list, i), "url"), url))
            return true;
    return false;
}

static json_t *printable_copy(const json_t *entry)
{
    static const char *const KEYS[] = {"kind", "url", "cause", "why"};
    json_t *copy = json_object();
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        char text[WIRE_MAX_TEXT_BYTES + 1];
        text_copy_printable(text, sizeof text, json_span(json_object_get(entry, KEYS[i])));
        json_object_set_new(copy, KEYS[i], json_string(text));
    }
    return copy;
}

void set_aside_merge(json_t *list, struct span report)
{
    json_t *entries = report.size ? json_parse(report, &(struct error){0}) : NULL, *entry;
    size_t index;
    json_array_foreach (entries, index, entry)
        if (json_array_size(list) < WIRE_MAX_SET_ASIDE &&
            !has_url(list, json_object_get(entry, "url")))
            json_array_append_new(list, printable_copy(entry));
    json_decref(entries);
}

void set_aside_describe(const json_t *list, struct buf *line)
{
    const json_t *first = json_array_get(list, 0);
    if (first)
        buf_printf(line, " | set aside: %s (%s)", json_text_at(first, "url"),
                   json_text_at(first, "cause"));
    if (json_array_size(list) > 1)
        buf_printf(line, " and %zu more", json_array_size(list) - 1);
}
