#include "proto/store/spread.h"

#include <inttypes.h>

#include "base/net/loop.h"
#include "base/net/redis_slots.h"
#include "base/rng.h"
#include "base/text.h"

enum {
    STRIDE = 97, /* Odd, so it visits every shard, and large, so it soon changes node. */
    HOME_TAKES_ONE_IN = 4,
    RETRY_MS = 100,
    USUAL_BACKLOG_BYTES = 1 << 20,
};

static struct store_key key_with(const char *run, unsigned number)
{
    struct store_key key;
    snprintf(key.text, sizeof key.text, "rollq:{%s:%u}:records", run, number);
    return key;
}

/* A shard has the lowest number that puts its key in its part of the slots. */
struct store_key spread_key(const char *run, size_t shard)
{
    static struct store_key known_run;
    static unsigned numbers[SPREAD_SHARDS];
    if (strcmp(known_run.text, run) != 0) {
        snprintf(known_run.text, sizeof known_run.text, "%s", run);
        memset(numbers, 0, sizeof numbers);
        for (unsigned number = 1, found = 0; found < SPREAD_SHARDS; number++) {
            unsigned part = redis_slot_of(key_with(run, number).text) * SPREAD_SHARDS / REDIS_SLOTS;
            found += !numbers[part];
            numbers[part] = numbers[part] ? numbers[part] : number;
        }
    }
    return key_with(run, numbers[shard]);
}

size_t spread_choose(struct redis *redis, const char *run)
{
    static uint64_t turn, home_turn;
    turn = turn ? turn : rng_entropy() >> 16;
    size_t best = ++turn * STRIDE % SPREAD_SHARDS;
    uint64_t least = UINT64_MAX;
    for (size_t tries = 0; tries < SPREAD_SHARDS; tries++, turn++) {
        size_t shard = turn * STRIDE % SPREAD_SHARDS;
        struct redis_node node = redis_node_of(redis, spread_key(run, shard).text);
        /* The run's node is known to be up, even before this link to it is. */
        uint64_t load = !node.is_home                ? node.backlog
                        : node.backlog == UINT64_MAX ? UINT64_MAX - 1
                                                     : HOME_TAKES_ONE_IN * node.backlog;
        if (load < USUAL_BACKLOG_BYTES && (!node.is_home || ++home_turn % HOME_TAKES_ONE_IN == 0))
            return shard;
        best = load < least ? shard : best;
        least = load < least ? load : least;
    }
    return best;
}

int64_t spread_capacity(const struct redis *redis, int64_t bytes)
{
    int64_t primaries = (int64_t)redis_primary_count(redis);
    return primaries > 1 ? bytes * (primaries - 1) + bytes / HOME_TAKES_ONE_IN : bytes;
}

void spread_name_record(char *field, size_t size, const char *run_id, uint64_t seq)
{
    snprintf(field, size, "%s:%" PRIu64 ":%016" PRIx64, run_id, seq, rng_entropy());
}

uint64_t spread_seq_of(const char *field, const char *run_id)
{
    size_t length = strlen(run_id);
    bool is_ours = strncmp(field, run_id, length) == 0 && field[length] == ':';
    return is_ours ? strtoull(field + length + 1, NULL, 10) : 0;
}

bool spread_place_of(const redisReply *fields, struct record_place *place)
{
    const redisReply *key = resp_field(fields, "record_key");
    if (key)
        *place =
            (struct record_place){resp_text(key), resp_text(resp_field(fields, "record_field"))};
    return key != NULL;
}

void spread_fetch(struct redis *redis, struct record_place place, redis_reply_fn on_reply,
                  const void *arg, size_t size)
{
    redis_send_to(redis, place.key, RESP("HGET", place.key, place.field), on_reply, arg, size);
}

struct reading {
    struct redis *redis;
    size_t pending;
    bool is_done;
    struct error problem;
};

struct one_reading {
    struct reading *all;
    struct spread_record *record;
};

static void on_record(void *arg, const redisReply *reply)
{
    const struct one_reading *one = arg;
    struct reading *all = one->all;
    if (!reply) {
        all->problem = *redis_problem_of(all->redis, one->record->place.key);
        if (!all->problem.kind)
            error_set(&all->problem, ERROR_FAILED, "Redis has replaced a node; try again");
        all->problem.is_absent = all->problem.kind == ERROR_FAILED;
    } else if (resp_is_error(reply)) {
        error_set(&all->problem, ERROR_INVALID, "Redis says: %s", resp_text(reply));
        all->problem.is_absent = false;
    } else {
        buf_add_span(&one->record->bytes, resp_span(reply));
        one->record->is_wanted = false;
    }
    all->is_done = --all->pending == 0;
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

/* The loop runs meanwhile, as that is how the map is renewed. */
static void pause_for_retry(void)
{
    bool is_due = false;
    struct timer *timer = timer_new(set_flag, &is_due);
    timer_start(timer, RETRY_MS, 0);
    loop_run_until(&is_due);
    timer_free(timer);
}

bool spread_read(struct redis *redis, struct spread_record *records, size_t count,
                 struct error *err)
{
    uint64_t deadline_ms = clock_ms() + REDIS_SETTLING_LIMIT_MS;
    while (redis_wait_ready(redis, err)) {
        struct reading all = {.redis = redis};
        for (size_t i = 0; i < count; i++) {
            struct one_reading one = {&all, &records[i]};
            all.pending += records[i].is_wanted;
            if (records[i].is_wanted)
                spread_fetch(redis, records[i].place, on_record, &one, sizeof one);
        }
        if (all.pending)
            loop_run_until(&all.is_done);
        if (!all.problem.kind)
            return true;
        if (!all.problem.is_absent || clock_ms() > deadline_ms) {
            *err = all.problem;
            break;
        }
        pause_for_retry();
    }
    return false;
}
