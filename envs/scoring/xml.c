#include "envs/scoring/xml.h"

#include <stdio.h>

#include "base/text.h"

struct tags {
    char open[XML_MAX_TAG_BYTES + sizeof "<>"];
    char close[XML_MAX_TAG_BYTES + sizeof "</>"];
};

static struct tags tags_of(const char *name)
{
    struct tags tags;
    snprintf(tags.open, sizeof tags.open, "<%s>", name);
    snprintf(tags.close, sizeof tags.close, "</%s>", name);
    return tags;
}

bool xml_find(struct span text, const char *tag, struct span *content)
{
    struct tags tags = tags_of(tag);
    size_t open = text_find(text, tags.open, 0);
    if (open == TEXT_NOT_FOUND)
        return false;
    size_t start = open + strlen(tags.open);
    size_t end = text_find(text, tags.close, start);
    if (end == TEXT_NOT_FOUND)
        return false;
    *content = text_trim(span_slice(text, start, end));
    return true;
}

bool xml_occurs_once(struct span text, const char *tag)
{
    struct tags tags = tags_of(tag);
    return text_count(text, tags.open) == 1 && text_count(text, tags.close) == 1;
}

double xml_partial_credit(const xml_field *fields, struct span reply)
{
    reply = text_trim(reply);
    bool any_closed = false, starts_well = false, ends_well = false;
    size_t count = 0, mentioned = 0;
    for (; fields[count][0]; count++) {
        bool is_first = count == 0, is_last = !fields[count + 1][0], has_tag = false;
        for (const char *const *name = fields[count]; *name; name++) {
            struct tags tags = tags_of(*name);
            struct span content;
            any_closed |= xml_find(reply, *name, &content);
            has_tag |= text_count(reply, tags.open) || text_count(reply, tags.close);
            starts_well |= is_first && text_starts_with(reply, tags.open);
            ends_well |= is_last && text_ends_with(reply, tags.close);
        }
        mentioned += has_tag;
    }
    /* Summed in verifiers' order, so that the result agrees to the last bit. */
    double credit = any_closed ? 0.4 * ((double)mentioned / (double)count) : 0;
    credit += 0.2;
    credit += starts_well ? 0.2 : 0;
    credit += ends_well ? 0.2 : 0;
    return credit;
}

/* Takes a block with one of `names` off the front of `rest`. */
static bool take_block(struct span reply, const char *const *names, struct span *rest)
{
    for (; *names; names++) {
        struct tags tags = tags_of(*names);
        struct span content;
        if (!text_starts_with(*rest, tags.open) || !xml_find(*rest, *names, &content))
            continue;
        size_t end = text_find(*rest, tags.close, 0) + strlen(tags.close);
        *rest = text_trim(span_slice(*rest, end, rest->size));
        return content.size && xml_occurs_once(reply, *names);
    }
    return false;
}

bool xml_is_well_formed(const xml_field *fields, struct span reply)
{
    struct span rest = text_trim(reply);
    for (size_t i = 0; fields[i][0]; i++)
        if (!take_block(reply, fields[i], &rest))
            return false;
    return rest.size == 0;
}
