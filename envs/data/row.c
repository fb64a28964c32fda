#include "envs/data/row.h"

#include <math.h>
#include <strings.h>

#include "base/text.h"

enum { MAX_QUOTED_BYTES = 80 };

const char *row_path(struct row *row, const char *format, ...)
{
    char path[sizeof row->path]; /* An argument may be the previous path. */
    FORMAT_INTO(path, format);
    return memcpy(row->path, path, strlen(path) + 1);
}

bool row_refuse(struct row *row, const char *field, const char *format, ...)
{
    if (!row_ok(row))
        return false;
    char problem[sizeof row->err->text];
    FORMAT_INTO(problem, format);

    if (field)
        error_set(row->err, ERROR_INVALID, "`%s` %s", field, problem);
    else
        error_set(row->err, ERROR_INVALID, "the row %s", problem);
    return error_prefix(row->err, "%s%s%zu", row->file, row->counts_lines ? ":" : ", row ",
                        row->number);
}

static json_t *find_column(json_t *cells, const char *name)
{
    const char *key;
    json_t *cell;
    json_object_foreach (cells, key, cell)
        if (strcasecmp(key, name) == 0)
            return cell;
    return NULL;
}

static json_t *follow_path(json_t *value, const char *path)
{
    while (value && *path) {
        bool is_index = *path == '[';
        path += is_index || *path == '.';
        struct span step = {path, strcspn(path, is_index ? "]" : ".[")};
        path += step.size + (path[step.size] == ']' ? 1 : 0);
        int64_t index;
        if (json_is_array(value) && text_to_int(step, &index))
            value = json_array_get(value, (size_t)index);
        else
            value = json_object_getn(value, step.data, step.size);
    }
    return value;
}

json_t *row_find(const struct row *row, const char *field)
{
    /* A key may itself hold a dot, so the whole name comes first. */
    json_t *value = json_object_get(row->value, field);
    if (!value && *field)
        value = row->cells ? find_column(row->value, field) : follow_path(row->value, field);
    return json_is_null(value) ? NULL : value;
}

static void refuse_missing(struct row *row, const char *field)
{
    struct buf names = {0};
    const char *key;
    json_t *value;
    json_object_foreach (row->value, key, value)
        if (!json_is_null(value))
            buf_printf(&names, "%s`%s`", names.size ? ", " : "", key);
    row_refuse(row, field, "is missing; the row has %s", names.size ? names.data : "no fields");
    buf_free(&names);
}

json_t *row_any(struct row *row, const char *field)
{
    json_t *value = row_find(row, field);
    if (!value)
        refuse_missing(row, field);
    return value;
}

static json_t *expect(struct row *row, const char *field, json_type type, const char *kind)
{
    json_t *value = row_any(row, field);
    if (!value || json_typeof(value) == type)
        return value;
    row_refuse(row, field, "must be %s, not %s", kind, json_kind_name(value));
    return NULL;
}

struct span row_text(struct row *row, const char *field)
{
    return json_span(expect(row, field, JSON_STRING, "a string"));
}

int64_t row_int(struct row *row, const char *field)
{
    json_t *value = row_find(row, field);
    double real = json_real_value(value); /* pandas writes 12 as 12.0 in a column with gaps. */
    if (json_is_real(value) && fabs(real) <= 0x1p53 && real == floor(real))
        return (int64_t)real;
    if (!json_is_string(value))
        return json_integer_value(expect(row, field, JSON_INTEGER, "a whole number"));
    int64_t number = 0;
    if (!text_to_int(text_trim(json_span(value)), &number))
        row_refuse(row, field, "must be a whole number, not \"%.*s\"",
                   SPAN_ARGS(text_cut(json_span(value), MAX_QUOTED_BYTES)));
    return number;
}

int row_choice(struct row *row, const char *field, const char *const *choices)
{
    struct span given = text_trim(row_text(row, field));
    for (int i = 0; choices[i]; i++)
        if (text_equal_any_case(given, span_of(choices[i])))
            return i;
    struct buf names = {0};
    for (int i = 0; choices[i]; i++)
        buf_printf(&names, "%s%s", i ? ", " : "", choices[i]);
    row_refuse(row, field, "must be one of %s, not \"%.*s\"", buf_text(&names),
               SPAN_ARGS(text_cut(given, MAX_QUOTED_BYTES)));
    buf_free(&names);
    return 0;
}

/* Replaces a cell that spells a JSON value of `type` with that value, so that the row owns it. */
static void decode_cell(struct row *row, const char *field, json_type type)
{
    const char *key;
    json_t *cell;
    json_object_foreach (row->value, key, cell) {
        if (strcasecmp(key, field) != 0)
            continue;
        json_t *decoded = json_parse(json_span(cell), &(struct error){0});
        if (decoded && json_typeof(decoded) == type)
            json_object_set(row->value, key, decoded);
        json_decref(decoded);
    }
}

json_t *row_object(struct row *row, const char *field)
{
    if (row->cells)
        decode_cell(row, field, JSON_OBJECT);
    return expect(row, field, JSON_OBJECT, row->cells ? "a JSON object" : "an object");
}

json_t *row_list(struct row *row, const char *field)
{
    if (row->cells)
        decode_cell(row, field, JSON_ARRAY);
    return expect(row, field, JSON_ARRAY, row->cells ? "a list written as JSON" : "a list");
}

json_t *row_text_list(struct row *row, const char *field)
{
    json_t *list = row_list(row, field);
    size_t index;
    json_t *item;
    json_array_foreach (list, index, item) {
        if (!json_is_string(item)) {
            row_refuse(row, field, "must hold only strings, but item %zu is %s", index + 1,
                       json_kind_name(item));
            return NULL;
        }
    }
    return list;
}
