#include "broker/monitor/follower.h"

#include "base/net/loop.h"
#include "base/text.h"
#include "proto/store/store.h"

enum {
    TICK_MS = 1000,
    WATCH_MS = 10000,
    PAGE_ENTRIES = 256,
    PAGE_PAUSE_MS = 4,
    MAX_FIELD_BYTES = 1024
};

static const char *const RUN_FIELDS[] = {"state",        "reason",  "generation",
                                         "delivered",    "version", "lost_writes",
                                         "stream_bytes", "trimmed", NULL};

int64_t follower_number(const struct follower *f, const char *field)
{
    int64_t number;
    return text_to_int(json_span(json_object_get(f->run, field)), &number) ? number : 0;
}

int64_t follower_total(const struct follower *f, const char *name)
{
    return (int64_t)json_number_value(json_object_get(f->totals, name));
}

static void restart_history(struct follower *f)
{
    history_free(f->history);
    f->history = history_new(f->settings);
    f->caught_up = false;
    text_copy_printable(f->ledger_id, sizeof f->ledger_id, span_of("0-0"));
}

static void on_ledger(void *arg, const redisReply *entries)
{
    struct follower *f = arg;
    f->reading_ledger = false;
    if (!entries || resp_is_error(entries))
        return;
    for (size_t i = 0; i < resp_count(entries); i++) {
        struct ledger_entry entry;
        if (ledger_entry_parse(&entry, resp_at(entries, i)))
            history_take_entry(f->history, &entry);
        text_copy_printable(f->ledger_id, sizeof f->ledger_id, span_of(entry.id));
    }
    if (resp_count(entries) == PAGE_ENTRIES)
        timer_start(f->next_page, PAGE_PAUSE_MS, 0);
    else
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
    char *after = mem_printf("(%s", f->ledger_id);
    struct resp_command command =
        RESP("XRANGE", store_key(f->settings->name, "ledger").text, after, "+", "COUNT");
    free(after);
    resp_add_int(&command, PAGE_ENTRIES);
    f->reading_ledger = true;
    redis_send_take(f->redis, &command, on_ledger, f);
}

static void on_run(void *arg, const redisReply *values)
{
    struct follower *f = arg;
    if (!resp_count(values))
        return;
    int64_t lost_before = follower_number(f, "lost_writes");
    json_decref(f->run);
    f->run = json_object();
    for (size_t i = 0; RUN_FIELDS[i]; i++) {
        char text[MAX_FIELD_BYTES];
        text_copy_printable(text, sizeof text, resp_span(resp_at(values, i)));
        json_object_set_new(f->run, RUN_FIELDS[i], json_string(text));
    }
    /* The entries that Redis lost are already in the curves. */
    if (follower_number(f, "lost_writes") != lost_before)
        restart_history(f);
}

static void take_totals(struct follower *f, const redisReply *pairs)
{
    json_decref(f->totals);
    f->totals = json_object();
    double rollouts = 0;
    for (size_t i = 0; i < resp_count(pairs); i += 2) {
        const char *name = resp_text(resp_at(pairs, i));
        double amount = strtod(resp_text(resp_at(pairs, i + 1)), NULL);
        json_object_set_new(f->totals, name, json_real(amount));
        rollouts += text_starts_with(span_of(name), "rollouts:") ? amount : 0;
    }
    f->samples[f->sample_count++ % FOLLOWER_SAMPLES] = (struct throughput_sample){
        clock_ms(), (int64_t)rollouts, follower_total(f, "output_tokens")};
}

static void on_totals(void *arg, const redisReply *pairs)
{
    struct follower *f = arg;
    f->reading_run = false;
    if (!pairs || resp_is_error(pairs))
        return;
    take_totals(f, pairs);
    read_ledger(f);
}

static void read_run(void *arg)
{
    struct follower *f = arg;
    if (f->reading_run || !redis_ready(f->redis))
        return;
    f->reading_run = true;
    struct resp_command command = RESP("HMGET", store_key(f->settings->name, "run").text);
    resp_add_all(&command, RUN_FIELDS);
    redis_send_take(f->redis, &command, on_run, f);
    command = RESP("HGETALL", store_key(f->settings->name, "totals").text);
    redis_send_take(f->redis, &command, on_totals, f);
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
    json_decref(f->run);
    json_decref(f->totals);
    free(f);
}
