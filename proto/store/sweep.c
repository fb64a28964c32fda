#include "proto/store/sweep.h"

#include "base/net/loop.h"
#include "proto/store/spread.h"
#include "proto/store/streams.h"

enum { ENTRY_PAGE = 512, MAX_DELETED_AT_ONCE = 256, WORDS_BEFORE_FIELDS = 2 };

struct sweep {
    struct redis *redis;
    const struct settings *settings;
    json_t *unused; /* By key, an object whose names are its fields. */
    uint64_t next_seq, *open_seqs;
    size_t open_count;
    size_t pending;
    bool is_whole;
    enum group_stream stream;
    struct stream_bookmark at;
    void (*on_done)(void *arg, bool is_whole);
    void *arg;
};

/* False, having ended the sweep, unless the run's node has answered and is still there. */
static bool can_go_on(struct sweep *s, const redisReply *reply)
{
    if (reply && !resp_is_error(reply) && reply->type != REDIS_REPLY_NIL && redis_ready(s->redis))
        return true;
    s->on_done(s->arg, false);
    return false;
}

static void on_deleted(void *arg, const redisReply *reply)
{
    struct sweep *s = arg;
    s->is_whole &= reply && !resp_is_error(reply);
    if (--s->pending == 0)
        s->on_done(s->arg, s->is_whole);
}

static int by_value(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* That goes for a seq that this node has not admitted too: the node may be a deposed primary. */
static bool may_be_committed(const struct sweep *s, const char *field)
{
    uint64_t seq = spread_seq_of(field, s->settings->origin.run_id);
    return (s->next_seq && seq >= s->next_seq) ||
           bsearch(&seq, s->open_seqs, s->open_count, sizeof seq, by_value);
}

static void delete_fields(struct sweep *s, const char *key, json_t *fields)
{
    for (void *at = json_object_iter(fields); at;) {
        struct resp_command command = RESP("HDEL", key);
        for (; at && command.count < MAX_DELETED_AT_ONCE; at = json_object_iter_next(fields, at))
            if (!may_be_committed(s, json_object_iter_key(at)))
                resp_add_text(&command, json_object_iter_key(at));
        if (command.count == WORDS_BEFORE_FIELDS) {
            buf_free(&command.arguments);
            return;
        }
        s->pending++;
        redis_send_to(s->redis, key, command, on_deleted, s, 0);
    }
}

static void on_counted(void *arg, const redisReply *reply)
{
    struct sweep *s = arg;
    if (!can_go_on(s, reply))
        return;
    const char *key;
    json_t *fields;
    json_object_foreach (s->unused, key, fields)
        delete_fields(s, key, fields);
    if (!s->pending)
        s->on_done(s->arg, s->is_whole);
}

static void read_entries(struct sweep *s);

static void on_entries(void *arg, const redisReply *page)
{
    struct sweep *s = arg;
    if (!can_go_on(s, page))
        return;
    for (size_t i = 0; i < resp_count(page); i++) {
        struct record_place place;
        if (spread_place_of(resp_at(resp_at(page, i), 1), &place))
            json_object_del(json_object_get(s->unused, place.key), place.field);
        stream_bookmark_advance(&s->at, resp_at(page, i));
    }
    if (resp_count(page) == ENTRY_PAGE) {
        read_entries(s);
    } else if (s->stream == STREAM_GROUPS) {
        s->stream = STREAM_EVALS;
        s->at = (struct stream_bookmark){0};
        read_entries(s);
    } else {
        redis_send_copy(s->redis, store_upkeep(s->redis, s->settings, "count_sweep"), on_counted, s,
                        0);
    }
}

static void read_entries(struct sweep *s)
{
    redis_send_copy(
        s->redis,
        stream_next_page(s->settings->name, STREAM_NAMES[s->stream], &s->at, NULL, ENTRY_PAGE),
        on_entries, s, 0);
}

static void on_open_tasks(void *arg, const redisReply *reply)
{
    struct sweep *s = arg;
    if (!can_go_on(s, reply))
        return;
    const redisReply *seqs = resp_at(reply, 1);
    s->next_seq = (uint64_t)resp_int(resp_at(reply, 0), 0);
    s->open_count = resp_count(seqs);
    s->open_seqs = mem_new(s->open_count + 1, sizeof *s->open_seqs);
    for (size_t i = 0; i < s->open_count; i++)
        s->open_seqs[i] = (uint64_t)resp_int(resp_at(seqs, i), 0);
    qsort(s->open_seqs, s->open_count, sizeof *s->open_seqs, by_value);
    read_entries(s);
}

struct listing {
    struct sweep *sweep;
    size_t shard;
};

static void on_listed(void *arg, const redisReply *reply)
{
    const struct listing *listing = arg;
    struct sweep *s = listing->sweep;
    s->is_whole &= reply && !resp_is_error(reply);
    json_t *fields = json_object();
    for (size_t i = 0; i < resp_count(reply); i++)
        json_object_set_new_nocheck(fields, resp_text(resp_at(reply, i)), json_null());
    json_object_set_new(s->unused, spread_key(s->settings->name, listing->shard).text, fields);
    if (--s->pending)
        return;
    if (redis_ready(s->redis))
        redis_send_copy(s->redis, store_upkeep(s->redis, s->settings, "open_tasks"), on_open_tasks,
                        s, 0);
    else
        s->on_done(s->arg, false);
}

struct sweep *sweep_start(struct redis *redis, const struct settings *settings,
                          void (*on_done)(void *arg, bool is_whole), void *arg)
{
    struct sweep *s = mem_new(1, sizeof *s);
    *s = (struct sweep){.redis = redis,
                        .settings = settings,
                        .unused = json_object(),
                        .pending = SPREAD_SHARDS,
                        .is_whole = true,
                        .stream = STREAM_GROUPS,
                        .on_done = on_done,
                        .arg = arg};
    for (size_t shard = 0; shard < SPREAD_SHARDS; shard++) {
        struct store_key key = spread_key(settings->name, shard);
        struct listing listing = {s, shard};
        redis_send_to(redis, key.text, RESP("HKEYS", key.text), on_listed, &listing,
                      sizeof listing);
    }
    return s;
}

void sweep_free(struct sweep *sweep)
{
    if (!sweep)
        return;
    json_decref(sweep->unused);
    free(sweep->open_seqs);
    free(sweep);
}

struct result {
    bool is_done, is_whole;
};

static void keep_result(void *result, bool is_whole)
{
    *(struct result *)result = (struct result){true, is_whole};
}

bool store_sweep(struct redis *redis, const struct settings *s)
{
    struct result result = {0};
    if (!redis_wait_ready(redis, &(struct error){0}))
        return false;
    struct sweep *sweep = sweep_start(redis, s, keep_result, &result);
    loop_run_until(&result.is_done);
    sweep_free(sweep);
    return result.is_whole;
}
