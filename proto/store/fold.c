#include "proto/store/fold.h"

#include <inttypes.h>
#include <stdio.h>

#include "proto/store/series.h"

/* A row that is further back is simply sent twice. */
enum { MAX_LOOKS = 256 };

static struct figures *row_for(struct series_rows *rows, int64_t step, uint32_t source)
{
    for (size_t back = 1; back <= rows->count && back <= MAX_LOOKS; back++) {
        struct series_row *row = &rows->items[rows->count - back];
        if (row->step == step && row->source == source)
            return &row->figures;
    }
    rows->items = mem_grow(rows->items, rows->count, &rows->capacity, sizeof *rows->items);
    rows->items[rows->count] = (struct series_row){.step = step, .source = source};
    return &rows->items[rows->count++].figures;
}

/* `task` is as note_figures in common.lua writes it. */
static void take_entry(struct series_rows *rows, const redisReply *fields,
                       struct fold_history history)
{
    enum { GENERATION, STEP, SOURCE, AGE, NUMBERS };
    int64_t numbers[NUMBERS];
    char *outcome = (char *)resp_text(resp_field(fields, "task"));
    for (int i = 0; i < NUMBERS; i++)
        numbers[i] = strtoll(outcome, &outcome, 10);
    outcome += *outcome == ' ';
    if (numbers[GENERATION] != history.generation && numbers[STEP] > history.restart_step)
        return;
    struct figures *f = row_for(rows, numbers[STEP], (uint32_t)numbers[SOURCE]);
    bool is_delivered = strcmp(outcome, OUTCOME_NAMES[OUTCOME_DELIVERED]) == 0;
    bool is_filtered = strcmp(outcome, OUTCOME_NAMES[OUTCOME_FILTERED]) == 0;
    figures_note(f, FIGURE_FILTERED, is_filtered);
    figures_note(f, FIGURE_EXPIRED, strcmp(outcome, OUTCOME_NAMES[OUTCOME_EXPIRED]) == 0);
    figures_note(f, FIGURE_FAILED, strcmp(outcome, OUTCOME_NAMES[OUTCOME_FAILED]) == 0);
    if (is_delivered && numbers[AGE] >= 0)
        figures_note(f, FIGURE_STALENESS, (double)numbers[AGE]);
    if (is_delivered || is_filtered)
        figures_add_packed(f, resp_span(resp_field(fields, "figures")));
}

static void add_id_after(struct resp_command *command, const redisReply *entry)
{
    char *dash, id[48];
    uint64_t ms = strtoull(resp_text(resp_at(entry, 0)), &dash, 10);
    uint64_t number = *dash ? strtoull(dash + 1, NULL, 10) : 0;
    snprintf(id, sizeof id, "%" PRIu64 "-%" PRIu64, ms, number + 1);
    resp_add_text(command, id);
}

void fold_page(struct resp_command *command, const redisReply *page, struct fold_history history)
{
    struct series_rows rows = {0};
    for (size_t i = 0; i < resp_count(page); i++)
        take_entry(&rows, resp_at(resp_at(page, i), 1), history);
    add_id_after(command, resp_at(page, resp_count(page) - 1));
    struct buf text = {0};
    for (size_t i = 0; i < rows.count; i++) {
        buf_printf(&text, "%" PRId64 ":%u", rows.items[i].step, rows.items[i].source);
        resp_add(command, buf_span(&text));
        buf_truncate(&text, 0);
        json_t *row = figures_to_json(&rows.items[i].figures);
        json_write(&text, row);
        json_decref(row);
        resp_add(command, buf_span(&text));
        buf_truncate(&text, 0);
    }
    buf_free(&text);
    series_rows_free(&rows);
}
