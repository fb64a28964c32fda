#include "envs/data/csv.h"

#include <strings.h>

#include "base/text.h"
#include "envs/data/csv_layout.h"
#include "envs/data/csv_pipe.h"

enum { HEAD_BYTES = 1 << 20, MAX_COLUMNS = 2000, MAX_ROW_BYTES = 8 << 20 };

struct table {
    json_t *names; /* NULL until the header has been read. */
    struct row_sink *sink;
};

static bool is_empty(json_t *cells)
{
    size_t index;
    json_t *cell;
    json_array_foreach (cells, index, cell)
        if (text_trim(json_span(cell)).size)
            return false;
    return true;
}

static bool read_header(struct table *t, json_t *cells, struct row *row)
{
    t->names = json_array();
    size_t index;
    json_t *cell;
    json_array_foreach (cells, index, cell) {
        json_t *name = json_of_span(text_trim(json_span(cell)));
        json_array_append_new(t->names, name);
        for (size_t i = 0; i < index && json_string_length(name); i++)
            if (!strcasecmp(json_span(name).data, json_span(json_array_get(t->names, i)).data))
                return error_invalid(row->err, "%s: two columns are named `%s`; rename one",
                                     row->file, json_string_value(name));
    }
    return true;
}

/* Files that were joined repeat their header, and any byte order mark before it. */
static bool repeats_header(const struct table *t, const json_t *cells)
{
    for (size_t i = 0; i < json_array_size(t->names); i++) {
        struct span cell = text_trim(text_without_bom(json_span(json_array_get(cells, i))));
        if (!span_equal(cell, json_span(json_array_get(t->names, i))))
            return false;
    }
    return true;
}

static bool on_cells(void *arg, struct row *line)
{
    struct table *t = arg;
    json_t *cells = json_object_get(line->value, "cells");
    if (is_empty(cells))
        return true;
    if (!t->names)
        return read_header(t, cells, line);
    if (repeats_header(t, cells))
        return true;

    struct row row = {.value = json_object(),
                      .file = line->file,
                      .number = ++t->sink->count,
                      .cells = true,
                      .err = line->err};
    size_t index;
    json_t *name;
    json_array_foreach (t->names, index, name)
        if (json_string_length(name))
            json_object_set_nocheck(row.value, json_string_value(name),
                                    json_array_get(cells, index));
    bool ok = t->sink->on_row(t->sink->arg, &row);
    json_decref(row.value);
    return ok;
}

/* The header comes as a row like any other, so that no text from the file enters the query.
 * Short rows are not padded: that needs `parallel = false`, with which duckdb holds the whole file
 * and silently drops all that follows an unclosed quote. */
static void write_query(struct buf *query, struct csv_layout layout)
{
    buf_printf(query,
               "SELECT [*COLUMNS(*)] AS cells FROM read_csv(" DUCKDB_INPUT
               ", auto_detect = false, header = false, delim = '%c', quote = '\"', "
               "escape = '\"', new_line = '\\n', skip = %zu, nullstr = chr(1), "
               "max_line_size = %d, buffer_size = %d, columns = {",
               layout.separator, layout.rows_above_header, MAX_ROW_BYTES, 2 * MAX_ROW_BYTES);
    for (size_t i = 0; i < layout.columns; i++)
        buf_printf(query, "%sc%zu: 'VARCHAR'", i ? ", " : "", i);
    buf_add_text(query, "})");
}

/* Leaves `in` past any byte order mark, behind which duckdb would miss a title's quote. */
static bool find_layout(FILE *in, bool prefer_tab, const struct row_sink *sink,
                        struct csv_layout *layout)
{
    char *bytes = mem_resize(NULL, HEAD_BYTES, 1);
    struct span head = text_without_bom((struct span){bytes, fread(bytes, 1, HEAD_BYTES, in)});
    bool is_text = !memchr(head.data, '\0', head.size);
    *layout = csv_layout_find(head, prefer_tab);
    fseek(in, head.data - bytes, SEEK_SET);
    free(bytes);
    if (!is_text)
        return error_invalid(sink->err, "%s is not UTF-8 text; save it as \"CSV UTF-8\"",
                             sink->file);
    if (layout->columns > MAX_COLUMNS)
        return error_invalid(sink->err, "%s has more than the limit of %d columns", sink->file,
                             MAX_COLUMNS);
    return true;
}

bool csv_read(FILE *in, bool prefer_tab, struct row_sink *sink)
{
    struct csv_layout layout;
    if (!find_layout(in, prefer_tab, sink, &layout))
        return false;
    if (!layout.columns)
        return true;
    struct buf query = {0};
    write_query(&query, layout);
    struct table table = {.sink = sink};
    struct row_sink lines = {
        .file = sink->file, .on_row = on_cells, .arg = &table, .err = sink->err};
    bool ok = csv_pipe_read(in, layout.separator, query.data, &lines);
    if (!ok && strstr(sink->err->text, "state machine reached an invalid state"))
        error_set(sink->err, ERROR_INVALID, "%s has a stray quote; save it again as CSV",
                  sink->file);
    json_decref(table.names);
    buf_free(&query);
    return ok;
}
