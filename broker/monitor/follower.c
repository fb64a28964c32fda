#include "broker/monitor/follower.h"

#include <assert.h>

#include "base/net/loop.h"

enum { TICK_MS = 1000, WATCH_MS = 10000, PAGE_ENTRIES = 256, PAGE_PAUSE_MS = 4 };
enum { SERIES_MS = 1900, MAX_SERIES_STEPS = 256, MAX_SERIES_ROWS = 1024 };

static void on_entry(void *arg, const struct ledger_entry *entry)
{
    struct follower *f = arg;
    history_take_entry(f->history, entry);
}

static void restart_history(struct follower *f)
{
    history_free(f->history);
    f->history = history_new(f->settings);
    f->caught_up = false;
    f->ledger = (struct ledger_reader){.on_entry = on_entry, .arg = f};
}

static void on_page(void *arg, int64_t count)
{
    struct follower *f = arg;
    f->reading_ledger = false;
    if (count == PAGE_ENTRIES)
        timer_start(f->next_page, PAGE_PAUSE_MS, 0);
    else if (count >= 0)
        f->caught_up = true;
}

/* The run's hash comes first, as it may say that the history is void. */
static void read_ledger(void *arg)
{
    struct follower *f = arg;
    if (clock_ms() > f->watched_until_ms) {
        f->caught_up = false;
        return;
    }
    if (f->reading_ledger || f->reading_run || !redis_ready(f->redis))
        return;
    f->reading_ledger = true;
    store_fetch_ledger(f->redis, f->settings->name, &f->ledger, PAGE_ENTRIES, on_page);
}

static void on_series(void *arg, bool ok)
{
    struct follower *f = arg;
    json_t *list = json_array();
    for (size_t i = 0; i < f->rows.count; i++) {
        const struct series_row *row = &f->rows.items[i];
        const struct source *source = &f->settings->sources[row->source];
        if (row->figures.of[FIGURE_FAILED].count)
            json_array_append_new(list, json_pack("{ss ss sI so}", "env", source->name, "kind",
                                                  SOURCE_KIND_NAMES[source->kind], "step",
                                                  (json_int_t)row->step, "means",
                                                  figures_means(&row->figures)));
    }
    if (ok) {
        buf_truncate(&f->series, 0);
        json_write(&f->series, list);
    }
    json_decref(list);
    series_rows_free(&f->rows);
    f->reading_series = false;
}

static void read_series(struct follower *f)
{
    const struct settings *s = f->settings;
    uint64_t now_ms = clock_ms();
    if (f->reading_series || now_ms > f->watched_until_ms || now_ms < f->series_due_ms ||
        !redis_ready(f->redis))
        return;
    f->reading_series = true;
    f->series_due_ms = now_ms + SERIES_MS;
    int64_t last = settings_full_step(s, f->run.delivered) + 1,
            share = MAX_SERIES_ROWS / (int64_t)s->source_count;
    int64_t most = share < MAX_SERIES_STEPS ? share : MAX_SERIES_STEPS;
    for (uint32_t i = 0; i < s->source_count; i++)
        series_rows_want(&f->rows, s, i, 0, last,
                         (last - s->start_step - 1) / settings_interval(s, i) / most + 1);
    store_fetch_series(f->redis, s->name, &f->rows, on_series, f);
}

struct span follower_series(struct follower *f)
{
    follower_wake(f);
    return f->series.size ? buf_span(&f->series) : span_of("[]");
}

static void on_header(void *arg, const struct run_header *run)
{
    struct follower *f = arg;
    if (!run)
        return;
    /* The entries that Redis lost are already in the curves. */
    bool has_lost = run->lost_writes != f->run.lost_writes;
    /* And those that were cut unread may have held a rewind. */
    bool has_gap = run->ledger_cut > f->history_start + f->ledger.at.count;
    if (has_lost || has_gap) {
        restart_history(f);
        f->history_start = run->ledger_cut;
    }
    history_skip(f->history, run->ledger_step);
    f->run = *run;
}

static void on_totals(void *arg, json_t *totals)
{
    struct follower *f = arg;
    f->reading_run = false;
    if (!totals)
        return;
    json_decref(f->totals);
    f->totals = json_incref(totals);
    double rollouts = 0;
    assert(f->settings->source_count > 0);
    for (size_t i = 0; i < f->settings->source_count; i++)
        rollouts += run_total(totals, "rollouts:%zu", i);
    f->samples[f->sample_count++ % FOLLOWER_SAMPLES] = (struct throughput_sample){
        clock_ms(), (int64_t)rollouts, (int64_t)run_total(totals, "output_tokens")};
    read_ledger(f);
    read_series(f);
}

static void read_run(void *arg)
{
    struct follower *f = arg;
    if (f->reading_run || !redis_ready(f->redis))
        return;
    f->reading_run = true;
    store_fetch_header(f->redis, f->settings->name, on_header, f);
    store_fetch_totals(f->redis, f->settings->name, on_totals, f);
}

void follower_wake(struct follower *f)
{
    bool slept = clock_ms() > f->watched_until_ms;
    f->watched_until_ms = clock_ms() + WATCH_MS;
    if (slept)
        read_ledger(f);
}

struct follower *follower_new(struct redis *redis, const struct settings *settings)
{
    struct follower *f = mem_new(1, sizeof *f);
    f->settings = settings;
    f->redis = redis;
    f->tick = timer_new(read_run, f);
    f->next_page = timer_new(read_ledger, f);
    restart_history(f);
    redis_watch(redis, read_run, f);
    timer_start(f->tick, TICK_MS, TICK_MS);
    return f;
}

void follower_free(struct follower *f)
{
    if (!f)
        return;
    timer_free(f->tick);
    timer_free(f->next_page);
    history_free(f->history);
    json_decref(f->totals);
    series_rows_free(&f->rows);
    buf_free(&f->series);
    free(f);
}
