#include "envs/scoring/boxed.h"

#include <ctype.h>

#include "base/text.h"

#define BOX_OPEN "\\boxed{"

/* Escaped braces count too, as they do in verifiers. */
static size_t find_closing_brace(struct span text, size_t from)
{
    size_t depth = 1;
    for (size_t i = from; i < text.size; i++) {
        if (text.data[i] == '{')
            depth++;
        else if (text.data[i] == '}' && --depth == 0)
            return i;
    }
    return TEXT_NOT_FOUND;
}

bool boxed_find(struct span text, struct span *content)
{
    size_t open = text_find_last(text, BOX_OPEN);
    if (open == TEXT_NOT_FOUND)
        return false;
    size_t start = open + strlen(BOX_OPEN);
    size_t end = find_closing_brace(text, start);
    if (end == TEXT_NOT_FOUND)
        return false;
    *content = span_slice(text, start, end);
    return true;
}

struct span boxed_unwrap_text(struct span text)
{
    static const char *const MACROS[] = {"\\text{", "\\textbf{", "\\mathrm{", "\\mathbf{"};
    for (size_t i = 0; i < COUNT_OF(MACROS); i++) {
        size_t start = strlen(MACROS[i]);
        if (text_starts_with(text, MACROS[i]) && find_closing_brace(text, start) == text.size - 1)
            return text_trim(span_slice(text, start, text.size - 1));
    }
    return text;
}

/* The space after the mark keeps 3.5 and 1:2 whole. */
static struct span without_wording(struct span text)
{
    size_t label = text_starts_with(text, "(") ? 1 : 0;
    if (text.size < label + 2 || !isalnum((unsigned char)text.data[label]))
        return text;
    char mark = text.data[label + 1];
    bool is_mark = mark == ')' || (!label && (mark == ':' || mark == '.'));
    bool ends_there = text.size == label + 2 || text.data[label + 2] == ' ';
    return is_mark && ends_there ? span_slice(text, label, label + 1) : text;
}

struct span boxed_bare_label(struct span text)
{
    size_t marked_size = text_starts_with(text, "(") ? strlen("(D)") : strlen("D.");
    return text.size == marked_size ? without_wording(text) : text;
}

struct span boxed_normalise(struct span content)
{
    return without_wording(boxed_unwrap_text(text_trim(content)));
}
