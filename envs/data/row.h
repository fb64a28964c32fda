/* One row of a data file, and typed reading of its fields.
 *
 * As with settings, the first problem sticks in `err` and the getters keep returning usable
 * values, so a callback reads every field and then checks row_ok once. A problem names the file,
 * the line and the field. Results are borrowed from the row.
 *
 * A `field` is a key or a path such as "question.stem" or "choices[0].text"; build one with
 * row_path. Null counts as absent. The header of a CSV file matches in any letter case. */
#pragma once

#include <stdint.h>

#include "base/json.h"

struct row {
    json_t *value;   /* An object; take a reference to keep it or any part. */
    const char *key; /* The row's id in an object keyed by id, otherwise NULL. */
    const char *file;
    size_t number;     /* From 1. */
    bool counts_lines; /* Whether `number` is a line of the file, or a row of a table. */
    bool cells;        /* From CSV or TSV: every field is a string, empty if the cell is. */
    struct error *err;
    char path[160]; /* Storage for row_path. */
};

/* Returning false stops the reading; `row->err` must then be set. */
typedef bool (*row_fn)(void *arg, struct row *row);

/* Looks at the text of a JSON row. If it returns true, the row is neither parsed nor checked. */
typedef bool (*row_skip_fn)(void *arg, struct span text);

/* Which of a file's rows to read. {0} is all of them. */
struct row_selection {
    row_skip_fn skips; /* Those that it picks may be left out. */
    const char *under; /* The key, or keys with dots between, that holds a JSON document's rows. */
};

/* Formats a field's path. Valid until the next call. */
const char *row_path(struct row *row, const char *format, ...) PRINTF_LIKE(2);

/* The value of any type, or NULL. Absence is no problem. */
json_t *row_find(const struct row *row, const char *field);

/* For the rest, absence is a problem. */
json_t *row_any(struct row *row, const char *field);

/* NUL-terminated; empty after a problem. */
struct span row_text(struct row *row, const char *field);

/* A whole number, or a string that spells one. */
int64_t row_int(struct row *row, const char *field);

/* The index in the NULL-terminated `choices` of the trimmed string, whatever its letter case. */
int row_choice(struct row *row, const char *field, const char *const *choices);

/* NULL after a problem, which jansson's getters read as empty. In a table of cells, a list or an
 * object may be written as JSON. */
json_t *row_object(struct row *row, const char *field);
json_t *row_list(struct row *row, const char *field);
json_t *row_text_list(struct row *row, const char *field); /* Every element is a string. */

/* Records "FILE:LINE: `field` PROBLEM" unless an earlier problem stands, and returns false.
 * A NULL `field` means the row itself. */
bool row_refuse(struct row *row, const char *field, const char *format, ...) PRINTF_LIKE(3);

static inline bool row_ok(const struct row *row)
{
    return !row->err->kind;
}
