#include "envs/custom/number.h"

#include <ctype.h>
#include <math.h>

#include "base/text.h"

enum { MAX_NUMBER_BYTES = 128 };

static bool take(struct span *text, const char *prefix)
{
    if (!text_starts_with(*text, prefix))
        return false;
    *text = span_slice(*text, strlen(prefix), text->size);
    return true;
}

static size_t take_digits(struct span *text, struct buf *out)
{
    size_t count = 0;
    while (count < text->size && isdigit((unsigned char)text->data[count]))
        count++;
    buf_add(out, text->data, count);
    *text = span_slice(*text, count, text->size);
    return count;
}

/* A comma counts only between groups of three, so that 1,2 is not 12. */
static bool take_whole_part(struct span *text, struct buf *out)
{
    size_t leading = take_digits(text, out);
    while (take(text, ",") || take(text, "{,}"))
        if (leading == 0 || leading > 3 || out->data[0] == '0' || take_digits(text, out) != 3)
            return false;
    return true;
}

static long double take_sign(struct span *text)
{
    if (take(text, "-") || take(text, "\u2212"))
        return -1;
    take(text, "+");
    return 1;
}

static long double take_sign_and_currency(struct span *text)
{
    *text = text_trim(*text);
    long double sign = take_sign(text);
    if (!take(text, "$"))
        take(text, "\\$");
    return sign;
}

static bool parse_decimal(struct span text, long double *value)
{
    long double sign = take_sign_and_currency(&text);
    struct buf plain = {0};
    bool ok = take_whole_part(&text, &plain) && (!text.size || strchr(".eE", text.data[0]));
    buf_add_span(&plain, text);
    char *end;
    *value = sign * strtold(buf_text(&plain), &end);
    ok = ok && plain.size && end == buf_text(&plain) + plain.size;
    buf_free(&plain);
    return ok;
}

static bool parse_ratio(struct span text, const char *separator, long double *value)
{
    size_t at = text_find(text, separator, 0);
    long double above, below;
    if (at == TEXT_NOT_FOUND || !parse_decimal(span_slice(text, 0, at), &above) ||
        !parse_decimal(span_slice(text, at + strlen(separator), text.size), &below) || below == 0)
        return false;
    *value = above / below;
    return true;
}

static bool parse_frac(struct span text, long double *value)
{
    long double sign = take_sign(&text);
    if (!(take(&text, "\\frac{") || take(&text, "\\dfrac{")) || !text_ends_with(text, "}") ||
        !parse_ratio(span_slice(text, 0, text.size - 1), "}{", value))
        return false;
    *value *= sign;
    return true;
}

bool number_parse(struct span text, long double *value)
{
    text = text_trim(text);
    if (text_ends_with(text, "."))
        text.size--;
    return text.size <= MAX_NUMBER_BYTES &&
           (parse_decimal(text, value) || parse_ratio(text, "/", value) ||
            parse_frac(text, value)) &&
           isfinite(*value);
}

/* One spelling for each integer. Zeros after a point, and a full stop, change nothing. */
static bool spell_integer(struct span text, struct buf *out)
{
    bool is_negative = take_sign_and_currency(&text) < 0;
    struct buf digits = {0};
    bool ok = take_whole_part(&text, &digits) && digits.size;
    for (size_t i = 0; i < text.size; i++)
        ok = ok && (text.data[i] == '.' || text.data[i] == '0');
    const char *significant = buf_text(&digits) + strspn(buf_text(&digits), "0");
    buf_printf(out, "%s%s", is_negative && *significant ? "-" : "", significant);
    buf_free(&digits);
    return ok;
}

bool number_integers_differ(struct span a, struct span b)
{
    struct buf left = {0}, right = {0};
    bool differ = spell_integer(a, &left) && spell_integer(b, &right) &&
                  !span_equal(buf_span(&left), buf_span(&right));
    buf_free(&left);
    buf_free(&right);
    return differ;
}
