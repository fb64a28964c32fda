#include "base/text.h"

#include <ctype.h>
#include <strings.h>
#include <utf8proc.h>

size_t text_find(struct span text, const char *needle, size_t from)
{
    if (from >= text.size)
        return TEXT_NOT_FOUND;
    const char *found = memmem(text.data + from, text.size - from, needle, strlen(needle));
    return found ? (size_t)(found - text.data) : TEXT_NOT_FOUND;
}

size_t text_find_last(struct span text, const char *needle)
{
    for (size_t end = text.size; end > 0;) {
        const char *found = memrchr(text.data, needle[0], end);
        if (!found)
            break;
        end = (size_t)(found - text.data);
        if (text_starts_with(span_slice(text, end, text.size), needle))
            return end;
    }
    return TEXT_NOT_FOUND;
}

size_t text_count(struct span text, const char *needle)
{
    size_t count = 0;
    for (size_t at = 0; (at = text_find(text, needle, at)) != TEXT_NOT_FOUND; at += strlen(needle))
        count++;
    return count;
}

bool text_starts_with(struct span text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text.size >= length && span_is((struct span){text.data, length}, prefix);
}

bool text_ends_with(struct span text, const char *suffix)
{
    size_t length = strlen(suffix);
    return text.size >= length && span_is(span_slice(text, text.size - length, text.size), suffix);
}

bool text_equal_any_case(struct span a, struct span b)
{
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

/* Returns the size of `*folded`, which the caller frees, or a negative number. */
static utf8proc_ssize_t fold(struct span text, uint8_t **folded)
{
    return utf8proc_map((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, folded,
                        UTF8PROC_CASEFOLD | UTF8PROC_COMPOSE);
}

bool text_equal_folded(struct span a, struct span b)
{
    uint8_t *left = NULL, *right = NULL;
    utf8proc_ssize_t size = fold(a, &left);
    bool equal = size >= 0 && fold(b, &right) == size && memcmp(left, right, (size_t)size) == 0;
    free(left);
    free(right);
    return equal;
}

struct span text_without_bom(struct span text)
{
    static const char BOM[] = "\xEF\xBB\xBF";
    return text_starts_with(text, BOM) ? span_slice(text, strlen(BOM), text.size) : text;
}

/* Returns the first character's length. A broken byte is a character of its own, with code -1. */
static size_t decode(struct span text, int32_t *code)
{
    utf8proc_ssize_t length =
        utf8proc_iterate((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, code);
    if (length > 0)
        return (size_t)length;
    *code = -1;
    return 1;
}

static bool is_space(int32_t c)
{
    return (c >= 0x09 && c <= 0x0D) || (c >= 0x1C && c <= 0x20) || c == 0x85 || c == 0xA0 ||
           c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 ||
           c == 0x202F || c == 0x205F || c == 0x3000;
}

struct span text_trim(struct span text)
{
    int32_t code;
    while (text.size) {
        size_t length = decode(text, &code);
        if (!is_space(code))
            break;
        text = span_slice(text, length, text.size);
    }
    while (text.size) {
        size_t last = text_cut(text, text.size - 1).size;
        if (last + decode(span_slice(text, last, text.size), &code) != text.size || !is_space(code))
            break;
        text.size = last;
    }
    return text;
}

struct span text_cut(struct span text, size_t max_bytes)
{
    if (text.size <= max_bytes)
        return text;
    while (max_bytes > 0 && !text_starts_character(text.data[max_bytes]))
        max_bytes--;
    return (struct span){text.data, max_bytes};
}

void text_copy_printable(char *out, size_t out_size, struct span text)
{
    text = text_cut(text, out_size - 1);
    while (text.size) {
        int32_t code;
        size_t length = decode(text, &code);
        if (code < 0)
            *out++ = '?';
        else if (utf8proc_category(code) == UTF8PROC_CATEGORY_CC)
            *out++ = ' ';
        else
            out = mempcpy(out, text.data, length);
        text = span_slice(text, length, text.size);
    }
    *out = '\0';
}

bool text_to_int(struct span text, int64_t *value)
{
    bool negative = text_starts_with(text, "-");
    size_t first = negative || text_starts_with(text, "+");
    int64_t sum = 0;
    for (size_t i = first; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || sum > (INT64_MAX - digit) / 10)
            return false;
        sum = sum * 10 + digit;
    }
    if (first == text.size)
        return false;
    *value = negative ? -sum : sum;
    return true;
}

enum { MAX_COMPARED_BYTES = 64 };

static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, MAX_COMPARED_BYTES);
    size_t b_length = strnlen(b, MAX_COMPARED_BYTES);
    size_t row[MAX_COMPARED_BYTES + 1] = {0};
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            size_t replaced = diagonal + differ;
            size_t shifted = (row[j] < row[j + 1] ? row[j] : row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[b_length];
}

const char *text_nearest(const char *name, const char *const *candidates, size_t count)
{
    const char *nearest = NULL;
    size_t too_far = strlen(name) / 3 + 2 + (strlen(name) > 3);
    size_t best = too_far;
    for (size_t i = 0; i < count; i++) {
        size_t distance = edit_distance(name, candidates[i]);
        /* A part of a name, such as "arc" for "ai2-arc", is a weak match. */
        if (distance >= too_far && strlen(name) >= 3 && strcasestr(candidates[i], name))
            distance = too_far - 1;
        if (distance < best) {
            best = distance;
            nearest = candidates[i];
        }
    }
    return nearest;
}

bool text_is_utf8(struct span text)
{
    int32_t code = 0;
    while (text.size && code >= 0)
        text = span_slice(text, decode(text, &code), text.size);
    return code >= 0;
}

void text_blank_out(struct buf *text, struct span secret)
{
    if (secret.size < TEXT_MIN_SECRET_BYTES)
        return;
    char *sent = span_dup(secret);
    for (size_t at = 0; (at = text_find(buf_span(text), sent, at)) != TEXT_NOT_FOUND;
         at += secret.size)
        memset(text->data + at, '*', secret.size);
    free(sent);
}
