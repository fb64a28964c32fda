/* Follows the quoting of a CSV file, a byte at a time. Private to envs/data/. */
#pragma once

#include <stdbool.h>

/* Set `separator` and leave the rest zero. */
struct csv_cursor {
    char separator;
    bool in_quotes;
    bool cell_is_quoted;
    bool filled; /* The cell has more than spaces and quotes so far. */
};

enum csv_role { CSV_IN_CELL, CSV_CELL_END, CSV_ROW_END };

static inline enum csv_role csv_cursor_step(struct csv_cursor *c, char byte)
{
    if (byte == '"' && (c->cell_is_quoted || !c->filled)) {
        c->cell_is_quoted = true;
        c->in_quotes = !c->in_quotes;
    } else if (!c->in_quotes && (byte == c->separator || byte == '\n' || byte == '\r')) {
        c->cell_is_quoted = c->filled = false;
        return byte == c->separator ? CSV_CELL_END : CSV_ROW_END;
    } else if (byte != ' ') {
        c->filled = true;
    }
    return CSV_IN_CELL;
}
