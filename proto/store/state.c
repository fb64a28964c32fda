#include "proto/store/state.h"

#include "base/text.h"
#include "proto/store/calls.h"

enum { STATE_TOTALS = STATE_SCORES + 1, STATE_HAS_BROKER, STATE_EVALS_ID };

const char *const RUN_PHASE_NAMES[] = {"", "running", "complete", "failed"};

struct run_header run_header_parse(const redisReply *hash)
{
    struct run_header header = {
        .phase = (enum run_phase)store_choice(resp_field(hash, "state"), RUN_PHASE_NAMES,
                                              COUNT_OF(RUN_PHASE_NAMES)),
        .generation = resp_int(resp_field(hash, "generation"), 0),
        .delivered = resp_int(resp_field(hash, "delivered"), 0),
        .series_start = resp_int(resp_field(hash, "series_start"), 0),
        .restart_step = resp_int(resp_field(hash, "restart_step"), 0),
        .trimmed = resp_int(resp_field(hash, "trimmed"), 0),
        .stream_bytes = resp_int(resp_field(hash, "stream_bytes"), 0),
        .lost_writes = resp_int(resp_field(hash, "lost_writes"), 0),
        .version = resp_int(resp_field(hash, "version"), 0),
        .amendments = resp_int(resp_field(hash, "amendments"), 0),
        .ledger_cut = resp_int(resp_field(hash, "ledger_cut"), 0),
        .ledger_step = resp_int(resp_field(hash, "ledger_step"), 0),
        .evals_trimmed = resp_int(resp_field(hash, "evals_trimmed"), -1),
        .is_rewinding = resp_field(hash, "rewinding") != NULL,
        .next_seq = (uint64_t)resp_int(resp_field(hash, "next_seq"), 0),
    };
    for (int kind = 0; kind < SOURCE_KINDS; kind++) {
        char name[16];
        snprintf(name, sizeof name, "kept:%s", SOURCE_KIND_NAMES[kind]);
        header.kept[kind] = resp_int(resp_field(hash, name), INT64_MIN);
        snprintf(name, sizeof name, "kept_by:%s", SOURCE_KIND_NAMES[kind]);
        header.kept_by[kind] = resp_int(resp_field(hash, name), 0);
    }
    text_copy_printable(header.reason, sizeof header.reason, resp_span(resp_field(hash, "reason")));
    return header;
}

bool run_header_is_settled(const struct run_header *header, struct error *err)
{
    return !header->is_rewinding ||
           error_fail(err, "the run is being rewound; if that was interrupted, a broker or `rollq "
                           "rewind` finishes it");
}

json_t *run_header_json(const struct run_header *h)
{
    return json_pack("{sI sI sI sI sI sI}", "generation", (json_int_t)h->generation, "delivered",
                     (json_int_t)h->delivered, "version", (json_int_t)h->version, "trimmed",
                     (json_int_t)h->trimmed, "stream_bytes", (json_int_t)h->stream_bytes,
                     "lost_writes", (json_int_t)h->lost_writes);
}

static int by_seq(const void *a, const void *b)
{
    uint64_t first = ((const struct stored_task *)a)->seq;
    uint64_t second = ((const struct stored_task *)b)->seq;
    return (first > second) - (first < second);
}

static struct stored_tasks parse_tasks(const redisReply *hash)
{
    struct stored_tasks tasks = {.count = resp_count(hash) / 2};
    tasks.items = mem_new(tasks.count, sizeof *tasks.items);
    for (size_t i = 0; i < tasks.count; i++) {
        tasks.items[i].seq = (uint64_t)resp_int(resp_at(hash, 2 * i), 0);
        if (!task_info_parse(&tasks.items[i].info, resp_text(resp_at(hash, 2 * i + 1))))
            tasks.items[i].info.source = UINT32_MAX;
    }
    qsort(tasks.items, tasks.count, sizeof *tasks.items, by_seq);
    return tasks;
}

static json_t *parse_totals(const redisReply *hash)
{
    json_t *totals = json_object();
    for (size_t i = 0; i < resp_count(hash); i += 2)
        json_object_set_new(totals, resp_text(resp_at(hash, i)),
                            json_real(strtod(resp_text(resp_at(hash, i + 1)), NULL)));
    return totals;
}

double run_total(const json_t *totals, const char *format, ...)
{
    char name[64];
    FORMAT_INTO(name, format);
    return json_number_at(totals, name);
}

struct run_state run_state_parse(const redisReply *parts, const struct settings *s)
{
    return (struct run_state){
        .header = run_header_parse(resp_at(parts, STATE_RUN)),
        .cursor = cursor_parse(resp_at(parts, STATE_CURSOR)),
        .open = parse_tasks(resp_at(parts, STATE_OPEN)),
        .queued = parse_tasks(resp_at(parts, STATE_QUEUED)),
        .ledger_length = resp_int(resp_at(parts, STATE_LEDGER_LENGTH), 0),
        .scores = example_scores_parse(resp_at(parts, STATE_SCORES), s),
    };
}

bool store_read_state(struct redis *redis, const char *run, struct run_state *state,
                      struct error *err)
{
    redisReply *parts = store_call_script(redis, STORE_INSPECT, run, (const char *[]){NULL}, err);
    const redisReply *hash = resp_at(parts, STATE_RUN);
    struct settings *settings = parts ? store_parse_settings(run, hash, err) : NULL;
    if (settings) {
        *state = run_state_parse(parts, settings);
        state->settings = settings;
        state->totals = parse_totals(resp_at(parts, STATE_TOTALS));
        state->has_broker = resp_int(resp_at(parts, STATE_HAS_BROKER), 0);
        text_copy_printable(state->last_eval_id, sizeof state->last_eval_id,
                            resp_span(resp_at(parts, STATE_EVALS_ID)));
        json_t *list = json_parse_quickly(resp_span(resp_field(hash, "set_aside")));
        state->set_aside = json_array();
        if (state->has_broker)
            json_array_extend(state->set_aside, list);
        json_decref(list);
    }
    freeReplyObject(parts);
    return settings != NULL;
}

void run_state_free(struct run_state *state)
{
    free(state->open.items);
    free(state->queued.items);
    example_scores_free(&state->scores);
    settings_free(state->settings);
    json_decref(state->totals);
    json_decref(state->set_aside);
}

bool store_read_header(struct redis *redis, const char *run, struct run_header *header,
                       struct error *err)
{
    redisReply *hash = redis_call(redis, store_get_hash(run, "run"), err);
    bool found = hash && store_check_format(run, hash, err);
    *header = run_header_parse(hash);
    freeReplyObject(hash);
    return found;
}

struct fetch {
    void (*on_header)(void *arg, const struct run_header *header);
    void (*on_totals)(void *arg, json_t *totals);
    void *arg;
};

static void on_hash(void *arg, const redisReply *hash)
{
    const struct fetch *fetch = arg;
    bool answered = hash && !resp_is_error(hash);
    if (fetch->on_header) {
        struct run_header header = run_header_parse(hash);
        fetch->on_header(fetch->arg, answered ? &header : NULL);
    } else {
        json_t *totals = answered ? parse_totals(hash) : NULL;
        fetch->on_totals(fetch->arg, totals);
        json_decref(totals);
    }
}

void store_fetch_header(struct redis *redis, const char *run,
                        void (*on_header)(void *arg, const struct run_header *header), void *arg)
{
    struct fetch fetch = {.on_header = on_header, .arg = arg};
    redis_send_copy(redis, store_get_hash(run, "run"), on_hash, &fetch, sizeof fetch);
}

void store_fetch_totals(struct redis *redis, const char *run,
                        void (*on_totals)(void *arg, json_t *totals), void *arg)
{
    struct fetch fetch = {.on_totals = on_totals, .arg = arg};
    redis_send_copy(redis, store_get_hash(run, "totals"), on_hash, &fetch, sizeof fetch);
}
