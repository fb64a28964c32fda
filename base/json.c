#include "base/json.h"

#include <stdio.h>

static bool is_deeper_than(json_t *value, int depth)
{
    if (!json_is_array(value) && !json_is_object(value))
        return false;
    if (depth == 0)
        return true;
    size_t index;
    const char *key;
    json_t *child;
    json_array_foreach (value, index, child)
        if (is_deeper_than(child, depth - 1))
            return true;
    json_object_foreach (value, key, child)
        if (is_deeper_than(child, depth - 1))
            return true;
    return false;
}

static json_t *parse(struct span text, bool may_round, struct error *err)
{
    json_error_t why;
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_t *value = json_loadb(text.data, text.size, flags, &why);
    if (!value && may_round && json_error_code(&why) == json_error_numeric_overflow)
        value = json_loadb(text.data, text.size, flags | JSON_DECODE_INT_AS_REAL, &why);
    if (!value && why.line > 1) {
        error_set(err, ERROR_INVALID, "invalid JSON at line %d, column %d: %s", why.line,
                  why.column, why.text);
    } else if (!value) {
        error_set(err, ERROR_INVALID, "invalid JSON at column %d: %s", why.column, why.text);
    } else if (is_deeper_than(value, JSON_MAX_DEPTH)) {
        error_set(err, ERROR_INVALID, "JSON is nested more than %d deep", JSON_MAX_DEPTH);
        json_decref(value);
        value = NULL;
    }
    return value;
}

json_t *json_parse(struct span text, struct error *err)
{
    return parse(text, false, err);
}

json_t *json_parse_rounding(struct span text, struct error *err)
{
    return parse(text, true, err);
}

struct span json_span(const json_t *value)
{
    if (!json_is_string(value))
        return span_of("");
    return (struct span){json_string_value(value), json_string_length(value)};
}

const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t json_integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double json_number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool json_same(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    return a == b || json_equal(a, b);
}

json_t *json_of_span(struct span text)
{
    return mem_check(json_stringn_nocheck(text.size ? text.data : "", text.size));
}

const char *json_kind_name(const json_t *value)
{
    static const char *const NAMES[] = {
        [JSON_OBJECT] = "a table",     [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "an integer", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",        [JSON_NULL] = "null",
    };
    return value ? NAMES[json_typeof(value)] : "missing";
}

void json_write_string(struct buf *out, struct span text)
{
    static const char SHORT_ESCAPES[] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    buf_reserve(out, text.size + 2);
    buf_add_text(out, "\"");
    size_t written = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte >= 0x20 && byte != '"' && byte != '\\')
            continue;
        buf_add_span(out, span_slice(text, written, i));
        written = i + 1;
        if (SHORT_ESCAPES[byte])
            buf_add(out, (char[]){'\\', SHORT_ESCAPES[byte]}, 2);
        else
            buf_printf(out, "\\u%04x", byte);
    }
    if (text.size)
        buf_add_span(out, span_slice(text, written, text.size));
    buf_add_text(out, "\"");
}

void json_write_real(struct buf *out, double value)
{
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    buf_add_text(out, digits);
    if (!strpbrk(digits, ".e"))
        buf_add_text(out, ".0");
}

void json_write(struct buf *out, const json_t *value)
{
    size_t index = 0;
    const char *key;
    json_t *child;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        buf_add_text(out, "{");
        json_object_foreach ((json_t *)value, key, child) {
            buf_add_text(out, index++ ? "," : "");
            json_write_string(out, span_of(key));
            buf_add_text(out, ":");
            json_write(out, child);
        }
        buf_add_text(out, "}");
        break;
    case JSON_ARRAY:
        buf_add_text(out, "[");
        json_array_foreach (value, index, child) {
            buf_add_text(out, index ? "," : "");
            json_write(out, child);
        }
        buf_add_text(out, "]");
        break;
    case JSON_STRING:
        json_write_string(out, json_span(value));
        break;
    case JSON_INTEGER:
        buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        break;
    case JSON_REAL:
        json_write_real(out, json_real_value(value));
        break;
    case JSON_TRUE:
    case JSON_FALSE:
    case JSON_NULL:
        buf_add_text(out, json_kind_name(value));
        break;
    }
}

void json_write_as_text(struct buf *out, const json_t *value)
{
    if (json_is_string(value))
        buf_add_span(out, json_span(value));
    else if (value)
        json_write(out, value);
}

void json_print_line(const json_t *value)
{
    struct buf line = {0};
    json_write(&line, value);
    buf_add_text(&line, "\n");
    fwrite(line.data, 1, line.size, stdout);
    buf_free(&line);
}
