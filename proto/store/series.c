#include "proto/store/series.h"

#include <inttypes.h>

#include "proto/store/calls.h"

void series_rows_free(struct series_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        figures_free(&rows->items[i].figures);
    free(rows->items);
    *rows = (struct series_rows){0};
}

void series_rows_want(struct series_rows *rows, const struct settings *s, uint32_t source,
                      int64_t first, int64_t last, int64_t every)
{
    int64_t stride = settings_interval(s, source), gap = stride * every;
    int64_t lowest = s->start_step + (s->sources[source].kind == SOURCE_TRAIN);
    first = first > lowest ? first : lowest;
    last = (last < s->max_steps ? last : s->max_steps) / stride * stride;
    for (int64_t step = last - (last - first) / gap * gap; step >= first && step <= last;
         step += gap) {
        rows->items = mem_grow(rows->items, rows->count, &rows->capacity, sizeof *rows->items);
        rows->items[rows->count++] = (struct series_row){.step = step, .source = source};
    }
}

struct resp_command series_query(const struct redis *redis, const char *run,
                                 const struct series_rows *rows)
{
    struct resp_command command = store_script(redis, STORE_SERIES, run);
    for (size_t i = 0; i < rows->count; i++) {
        char field[48];
        snprintf(field, sizeof field, "%" PRId64 ":%u", rows->items[i].step, rows->items[i].source);
        resp_add_text(&command, field);
    }
    return command;
}

void series_rows_fill(struct series_rows *rows, const redisReply *reply)
{
    enum { GENERATION, WHOLE_STEP, START_STEP, IS_FINAL, IS_COMPLETE, ROWS };
    rows->generation = resp_int(resp_at(reply, GENERATION), 0);
    rows->whole_step = resp_int(resp_at(reply, WHOLE_STEP), 0);
    rows->start_step = resp_int(resp_at(reply, START_STEP), 0);
    rows->is_complete = resp_int(resp_at(reply, IS_COMPLETE), 0);
    rows->is_final = resp_int(resp_at(reply, IS_FINAL), 0);
    for (size_t i = 0; i < rows->count; i++) {
        struct span text = resp_span(resp_at(resp_at(reply, ROWS), i));
        json_t *stored = text.size ? json_parse_rounding(text, &(struct error){0}) : NULL;
        figures_add_json(&rows->items[i].figures, stored);
        json_decref(stored);
    }
}

bool store_read_series(struct redis *redis, const char *run, struct series_rows *rows,
                       struct error *err)
{
    redisReply *reply = redis_wait_ready(redis, err)
                            ? redis_call(redis, series_query(redis, run, rows), err)
                            : NULL;
    series_rows_fill(rows, reply);
    freeReplyObject(reply);
    return reply != NULL;
}

struct fetch {
    struct series_rows *rows;
    void (*on_rows)(void *arg, bool ok);
    void *arg;
};

static void on_reply(void *arg, const redisReply *reply)
{
    const struct fetch *fetch = arg;
    series_rows_fill(fetch->rows, reply);
    fetch->on_rows(fetch->arg, reply && !resp_is_error(reply));
}

void store_fetch_series(struct redis *redis, const char *run, struct series_rows *rows,
                        void (*on_rows)(void *arg, bool ok), void *arg)
{
    struct fetch fetch = {rows, on_rows, arg};
    redis_send_copy(redis, series_query(redis, run, rows), on_reply, &fetch, sizeof fetch);
}
