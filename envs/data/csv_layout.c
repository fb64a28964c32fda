#include "envs/data/csv_layout.h"

#include "envs/data/csv_cursor.h"

enum { MAX_ROWS = 64 };

/* The first rows, as one separator splits them. */
struct split {
    char separator;
    size_t count;
    struct shape {
        size_t cells, filled;
    } rows[MAX_ROWS];
};

/* Measures the row at `*at`, and moves past it. */
static struct shape measure_row(struct span text, size_t *at, char separator)
{
    struct shape shape = {.cells = 1};
    struct csv_cursor cursor = {.separator = separator};
    while (*at < text.size) {
        char byte = text.data[(*at)++];
        bool was_filled = cursor.filled;
        enum csv_role role = csv_cursor_step(&cursor, byte);
        if (role == CSV_ROW_END) {
            *at += byte == '\r' && *at < text.size && text.data[*at] == '\n';
            break;
        }
        shape.cells += role == CSV_CELL_END;
        shape.filled += cursor.filled && !was_filled;
    }
    return shape;
}

static struct split split_rows(struct span head, char separator)
{
    struct split split = {.separator = separator};
    for (size_t at = 0; at < head.size && split.count < MAX_ROWS;)
        split.rows[split.count++] = measure_row(head, &at, separator);
    return split;
}

/* How many rows have `cells` cells, or 0 if row `header` cannot be their header: a title or a note
 * fills few of its cells, where a header fills most. */
static size_t support_for_header(const struct split *split, size_t header)
{
    struct shape candidate = split->rows[header];
    size_t alike = 0, most_filled = 0;
    for (size_t i = header; i < split->count; i++) {
        if (split->rows[i].cells != candidate.cells)
            continue;
        alike++;
        if (split->rows[i].filled > most_filled)
            most_filled = split->rows[i].filled;
    }
    return candidate.filled >= 2 && candidate.filled * 2 > most_filled ? alike : 0;
}

static struct csv_layout layout_at(const struct split *split, size_t header)
{
    return (struct csv_layout){split->separator, header, split->rows[header].cells};
}

struct csv_layout csv_layout_find(struct span head, bool prefer_tab)
{
    /* With no table in sight the first filled row is the header, and duckdb names the row that
     * does not fit it. */
    struct csv_layout first_row = {0}, best = {0};
    size_t best_support = 1;
    for (const char *separator = prefer_tab ? "\t,;" : ",;\t"; *separator; separator++) {
        struct split split = split_rows(head, *separator);
        bool seen_filled = false;
        for (size_t i = 0; i < split.count; i++) {
            if (!seen_filled && split.rows[i].filled && split.rows[i].cells > first_row.columns)
                first_row = layout_at(&split, i);
            seen_filled |= split.rows[i].filled > 0;
            size_t support = support_for_header(&split, i);
            if (support > best_support) {
                best_support = support;
                best = layout_at(&split, i);
            }
        }
    }
    return best.columns ? best : first_row;
}
