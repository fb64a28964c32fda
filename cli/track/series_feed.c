#include "cli/track/series_feed.h"

enum { PAGE_ROWS = 1024 };

static void write_line_take(struct series_feed *feed, json_t *line)
{
    struct buf text = {0};
    json_write(&text, line);
    fprintf(feed->out, "%s\n", text.data);
    buf_free(&text);
    json_decref(line);
}

static void begin(struct series_feed *feed, int64_t generation)
{
    const struct settings *s = feed->run.settings;
    feed->has_begun = true;
    feed->generation = generation;
    for (size_t i = 0; i < COUNT_OF(feed->next_steps); i++)
        feed->next_steps[i] = s->start_step;
    write_line_take(feed, json_pack("{ss ss sI ss}", "run", s->name, "id", s->origin.run_id,
                                    "generation", (json_int_t)generation, "model", s->model));
}

static void write_row(struct series_feed *feed, const struct series_row *row)
{
    const struct source *source = &feed->run.settings->sources[row->source];
    json_t *means = figures_means(&row->figures), *values = json_object(), *mean;
    const char *name;
    json_object_foreach (means, name, mean) {
        char *key = mem_printf("%s/%s/%s", SOURCE_KIND_NAMES[source->kind], source->name, name);
        json_object_set(values, key, mean);
        free(key);
    }
    json_decref(means);
    write_line_take(feed, json_pack("{sI so}", "step", (json_int_t)row->step, "values", values));
}

static double tasks_in(const struct series_row *row)
{
    return row->figures.of[FIGURE_FAILED].count;
}

static bool is_whole_round(const struct settings *s, const struct series_row *row)
{
    return tasks_in(row) >= s->sources[row->source].example_count;
}

/* A round is awaited however long it takes, unless it will never have all its figures. */
static bool is_settled(const struct series_feed *feed, const struct series_rows *rows,
                       const struct series_row *row)
{
    const struct settings *s = feed->run.settings;
    enum source_kind kind = s->sources[row->source].kind;
    bool is_left_out = row->step == s->start_step && !s->rounds[kind].at_start;
    bool is_older = row->step <= rows->start_step && rows->start_step > s->start_step;
    bool is_amended = s->sources[row->source].retired || row->step <= feed->run.header.kept[kind];
    return kind == SOURCE_TRAIN || is_amended || is_whole_round(s, row) || is_left_out ||
           is_older || rows->is_complete;
}

/* Returns whether it got any further. */
static bool take_rows(struct series_feed *feed, const struct series_rows *rows)
{
    const struct settings *s = feed->run.settings;
    bool is_held[SETTINGS_MAX_SOURCES] = {0}, has_moved = false;
    for (size_t i = 0; i < rows->count; i++) {
        const struct series_row *row = &rows->items[i];
        bool is_training = s->sources[row->source].kind == SOURCE_TRAIN;
        is_held[row->source] |= row->step > rows->whole_step || !is_settled(feed, rows, row);
        if (is_held[row->source])
            continue;
        if (is_training ? tasks_in(row) > 0 : is_whole_round(s, row))
            write_row(feed, row);
        feed->next_steps[row->source] = row->step + 1;
        has_moved = true;
    }
    return has_moved;
}

/* The run may have been resumed with more steps, or amended. */
static bool read_run(struct series_feed *feed, struct redis *redis, struct error *err)
{
    struct stored_run now;
    if (!store_find_run(redis, feed->name, &now, err))
        return false;
    const struct settings *before = feed->run.settings, *s = now.settings;
    if (!s || (before && strcmp(s->origin.run_id, before->origin.run_id) != 0)) {
        settings_free(now.settings);
        return error_invalid(
            err, "there is no run \"%s\" in this Redis%s; check its name and the Redis URL",
            feed->name, before ? " any more" : "");
    }
    for (size_t i = 0; before && i < s->source_count; i++) {
        enum source_kind kind = s->sources[i].kind;
        bool is_redone = now.header.kept_by[kind] != feed->run.header.kept_by[kind];
        if (is_redone && feed->next_steps[i] > now.header.kept[kind])
            feed->next_steps[i] = now.header.kept[kind] + 1;
    }
    series_feed_free(feed);
    feed->run = now;
    return true;
}

void series_feed_free(struct series_feed *feed)
{
    settings_free(feed->run.settings);
}

bool series_feed_catch_up(struct series_feed *feed, struct redis *redis, struct error *err)
{
    if (!read_run(feed, redis, err))
        return false;
    const struct settings *s = feed->run.settings;
    int64_t steps = PAGE_ROWS / (int64_t)s->source_count;
    bool ok = true;
    for (bool has_moved = true; ok && has_moved && !ferror(feed->out);) {
        struct series_rows rows = {0};
        for (uint32_t i = 0; feed->has_begun && i < s->source_count; i++)
            series_rows_want(&rows, s, i, feed->next_steps[i],
                             feed->next_steps[i] + steps * settings_interval(s, i), 1);
        ok = store_read_series(redis, s->name, &rows, err);
        if (ok && (!feed->has_begun || rows.generation != feed->generation))
            begin(feed, rows.generation);
        else if (ok)
            has_moved = take_rows(feed, &rows);
        feed->is_final = ok && rows.is_final;
        series_rows_free(&rows);
    }
    fflush(feed->out);
    return ok;
}
