#include "envs/data/json_rows.h"

#include <errno.h>

#include "envs/data/scanner.h"

struct reading {
    struct scanner scanner;
    struct row *row;
    struct row_sink *sink;
};

static bool refuse_next(struct reading *r, const char *expected)
{
    int byte = scanner_peek(&r->scanner);
    error_set(r->row->err, ERROR_INVALID, "expected %s", expected);
    const char *cause = byte == EOF ? ", but the file ends; it may have been cut short"
                        : byte == 0 || byte >= 0x80
                            ? "; save the file as UTF-8, without compression"
                            : "; the formats are JSON, JSON Lines, .parquet, .csv and .tsv";
    return error_invalid(r->row->err, "%s:%zu: %s%s", r->row->file, r->scanner.line,
                         r->row->err->text, cause);
}

/* In jansson's words, but with the line of the file. */
static void explain_broken(struct row *row, struct span text)
{
    json_error_t why;
    json_t *too_deep = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
    if (too_deep) {
        json_decref(too_deep);
        row_refuse(row, NULL, "is nested more than %d deep", JSON_MAX_DEPTH);
    } else if (why.line > 1) {
        row_refuse(row, NULL, "is not valid JSON: %s, on line %zu", why.text,
                   row->number + (size_t)why.line - 1);
    } else {
        row_refuse(row, NULL, "is not valid JSON: %s", why.text);
    }
}

static struct span take_value(struct reading *r)
{
    r->row->number = r->scanner.line;
    return scanner_take(&r->scanner);
}

/* Python and duckdb write numbers that jansson cannot hold. NaN and the infinities become null, and
 * an integer beyond 64 bits a string, which keeps its digits. A NUL must follow `text` somewhere.
 */
static void respell_numbers(struct buf *out, struct span text)
{
    bool in_string = false;
    for (size_t at = 0, size; at < text.size; at += size) {
        const char *rest = text.data + at;
        size = strcspn(rest, in_string ? "\"\\" : "\"{}[],: \t\r\n");
        size = size ? size : 1 + (*rest == '\\');
        struct span word = {rest, size < text.size - at ? size : text.size - at};
        in_string ^= *rest == '"';
        char *end;
        errno = 0;
        if (!in_string &&
            (span_is(word, "NaN") || span_is(word, "Infinity") || span_is(word, "-Infinity")))
            buf_add_text(out, "null");
        else if (!in_string && strtoll(rest, &end, 10) && errno == ERANGE && end == rest + size)
            json_write_string(out, word);
        else
            buf_add_span(out, word);
    }
}

static json_t *parse(struct reading *r, struct span text)
{
    if (text.size > SCANNER_MAX_VALUE_BYTES) {
        row_refuse(r->row, NULL, "lacks its closing brace, or is over the limit of %d MiB",
                   SCANNER_MAX_VALUE_BYTES >> 20);
        return NULL;
    }
    json_t *value = json_parse_quickly(text);
    if (value)
        return value;
    struct buf respelled = {0};
    respell_numbers(&respelled, text);
    value = json_parse_quickly(buf_span(&respelled));
    if (!value)
        explain_broken(r->row, buf_span(&respelled));
    buf_free(&respelled);
    return value;
}

static bool read_row(struct reading *r)
{
    if (scanner_peek(&r->scanner) != '{')
        return refuse_next(r, "a row, which is a JSON object");
    struct span text = take_value(r);
    r->sink->count++;
    if (r->sink->rows.skips && r->sink->rows.skips(r->sink->arg, text))
        return true;
    json_t *value = r->row->value = parse(r, text);
    bool ok = value && r->sink->on_row(r->sink->arg, r->row) && row_ok(r->row);
    json_decref(value);
    return ok;
}

static bool read_lines(struct reading *r)
{
    while (scanner_peek(&r->scanner) != EOF)
        if (!read_row(r))
            return false;
    return true;
}

static bool read_keyed_row(struct reading *r)
{
    if (scanner_peek(&r->scanner) != '"')
        return refuse_next(r, "an id in quotes or the closing brace");
    json_t *key = parse(r, take_value(r));
    r->row->key = json_string_value(key);
    bool ok = key && (scanner_accept(&r->scanner, ':') || refuse_next(r, "a colon")) && read_row(r);
    json_decref(key);
    return ok;
}

/* The rest of a list, or of an object whose members are rows. */
static bool read_members(struct reading *r, char closer)
{
    bool is_list = closer == ']';
    while (!scanner_accept(&r->scanner, closer)) {
        if (!(is_list ? read_row(r) : read_keyed_row(r)))
            return false;
        if (!scanner_accept(&r->scanner, ',') && scanner_peek(&r->scanner) != closer)
            return refuse_next(r, is_list ? "a comma or the list's closing bracket"
                                          : "a comma or the closing brace");
    }
    return true;
}

static bool read_end(struct reading *r)
{
    return scanner_peek(&r->scanner) == EOF || refuse_next(r, "nothing after the list");
}

static void skip_value(struct scanner *s)
{
    int byte = scanner_peek(s);
    if (byte == '"' || byte == '{' || byte == '[') {
        scanner_take(s);
        return;
    }
    while (byte != EOF && byte != ',' && byte != '}' && scanner_accept(s, (char)byte))
        byte = scanner_peek(s);
}

static bool read_list_or_keyed(struct reading *r)
{
    if (scanner_accept(&r->scanner, '['))
        return read_members(r, ']');
    return scanner_accept(&r->scanner, '{') ? read_members(r, '}')
                                            : refuse_next(r, "a list of rows");
}

/* What is left of `path` below the member `key`, or NULL if it leads elsewhere. */
static const char *path_below(const char *path, struct span key)
{
    if (!key.size || key.size > strlen(path) || memcmp(path, key.data, key.size) != 0)
        return NULL;
    return !path[key.size] ? "" : path[key.size] == '.' ? path + key.size + 1 : NULL;
}

/* The rest of an object, of which only the value at `path` has rows. */
static bool read_under(struct reading *r, const char *path, bool *is_found)
{
    while (!scanner_accept(&r->scanner, '}')) {
        if (scanner_peek(&r->scanner) != '"')
            return refuse_next(r, "a key in quotes or the closing brace");
        json_t *key = parse(r, take_value(r));
        const char *below = path_below(path, json_span(key));
        bool ok = key && (scanner_accept(&r->scanner, ':') || refuse_next(r, "a colon"));
        json_decref(key);
        *is_found |= below && !*below;
        if (ok && below && !*below)
            ok = read_list_or_keyed(r);
        else if (ok && below && scanner_accept(&r->scanner, '{'))
            ok = read_under(r, below, is_found);
        else
            skip_value(&r->scanner);
        if (!ok)
            return false;
        if (!scanner_accept(&r->scanner, ',') && scanner_peek(&r->scanner) != '}')
            return refuse_next(r, "a comma or the closing brace");
    }
    return true;
}

static bool read_nested(struct reading *r)
{
    const char *path = r->sink->rows.under;
    bool is_found = false;
    if (!scanner_accept(&r->scanner, '{'))
        return refuse_next(r, "an object or a list");
    if (!read_under(r, path, &is_found))
        return false;
    return is_found ? read_end(r)
                    : error_invalid(r->row->err, "%s has no key `%s`; check `rows` under [data]",
                                    r->row->file, path);
}

/* A first pass. A file that breaks off among such members counts as keyed, so that the second pass
 * says where. */
static bool is_keyed(struct scanner *s)
{
    size_t members = 0;
    bool all_objects = scanner_accept(s, '{');
    while (all_objects && scanner_peek(s) == '"') {
        scanner_take(s);
        all_objects = scanner_accept(s, ':') && scanner_peek(s) == '{';
        if (all_objects)
            scanner_take(s);
        scanner_accept(s, ',');
        members++;
    }
    return all_objects && members && (!scanner_accept(s, '}') || scanner_peek(s) == EOF);
}

static bool read_keyed_or_lines(struct reading *r)
{
    bool keyed = is_keyed(&r->scanner);
    if (fseek(r->scanner.in, 0, SEEK_SET) != 0)
        return error_invalid(r->row->err, "cannot read %s twice: %s; give a regular file",
                             r->row->file, strerror(errno));
    scanner_start(&r->scanner);
    return keyed && scanner_accept(&r->scanner, '{') ? read_members(r, '}') && read_end(r)
                                                     : read_lines(r);
}

bool json_rows_read(FILE *in, enum json_origin origin, struct row_sink *sink)
{
    struct row row = {
        .file = sink->file, .counts_lines = origin != JSON_FROM_TABLE, .err = sink->err};
    struct reading r = {.scanner = {.in = in}, .row = &row, .sink = sink};
    scanner_start(&r.scanner);
    bool ok;
    if (scanner_accept(&r.scanner, '['))
        ok = read_members(&r, ']') && read_end(&r);
    else if (origin == JSON_FROM_DOCUMENT && sink->rows.under)
        ok = read_nested(&r);
    else if (origin == JSON_FROM_DOCUMENT)
        ok = read_keyed_or_lines(&r);
    else
        ok = read_lines(&r);
    if (ferror(in))
        ok = error_fail(sink->err, "cannot read %s: %s", sink->file, strerror(errno));
    scanner_free(&r.scanner);
    return ok;
}
