#include "proto/store/streams.h"

#include "base/text.h"
#include "proto/store/calls.h"
#include "proto/store/spread.h"

enum { GROUP_PAGE = 32, GROUP_PAGE_BYTES = 4 << 20, LEDGER_PAGE = 2048 };

const char *const ENTRY_NUMBER_NAMES[] = {"step", "index",  "generation",  "version",    "expected",
                                          "done", "failed", "min_version", "max_version"};

const char *const STREAM_NAMES[] = {"groups", "evals", "failures", "filtered"};

const char *stream_bookmark_id(const struct stream_bookmark *at)
{
    return at->id[0] ? at->id : "0-0";
}

void stream_bookmark_advance(struct stream_bookmark *at, const redisReply *entry)
{
    text_copy_printable(at->id, sizeof at->id, resp_span(resp_at(entry, 0)));
    at->count++;
}

struct resp_command stream_next_page(const char *run, const char *stream,
                                     const struct stream_bookmark *at, const char *last_id,
                                     int64_t size)
{
    char after[sizeof at->id + 1];
    snprintf(after, sizeof after, "(%s", stream_bookmark_id(at));
    struct resp_command command =
        RESP("XRANGE", store_key(run, stream).text, after, last_id ? last_id : "+", "COUNT");
    resp_add_int(&command, size);
    return command;
}

static struct group_entry parse_group(const struct group_reader *reader, const redisReply *reply)
{
    const redisReply *fields = resp_at(reply, 1), *record = resp_field(fields, "group");
    struct group_entry e = {
        .id = resp_text(resp_at(reply, 0)),
        .kind = resp_text(resp_field(fields, "kind")),
        .env = resp_text(resp_field(fields, "env")),
        .rewards = resp_text(resp_field(fields, "rewards")),
        .reason = resp_text(resp_field(fields, "reason")),
        .seq = resp_int(resp_field(fields, "seq"), -1),
        .example = resp_int(resp_field(fields, "example"), -1),
        .position = -1,
        .has_record = record != NULL,
        .record = resp_span(record),
    };
    for (int i = 0; i < ENTRY_NUMBERS; i++)
        e.numbers[i] = resp_int(resp_field(fields, ENTRY_NUMBER_NAMES[i]), -1);
    if (reader->stream != STREAM_GROUPS)
        return e;
    const struct settings *s = reader->settings;
    char *dash;
    int64_t step = e.numbers[ENTRY_STEP] = strtoll(e.id, &dash, 10);
    int64_t index = e.numbers[ENTRY_INDEX] = *dash == '-' ? strtoll(dash + 1, NULL, 10) : -1;
    if (step > s->start_step && step <= INT32_MAX && index >= 0 && index < s->groups_per_step)
        e.position = (step - s->start_step - 1) * s->groups_per_step + index;
    return e;
}

/* A record is swept once its entry is gone, so only one whose entry is still there is lost. */
static bool check_loss(struct redis *redis, const struct group_reader *reader,
                       struct group_entry *e, struct record_place place, struct error *err)
{
    struct store_key stream = store_key(reader->settings->name, STREAM_NAMES[reader->stream]);
    redisReply *now = redis_call(redis, RESP("XRANGE", stream.text, e->id, e->id), err);
    struct record_place present;
    e->is_lost = spread_place_of(resp_at(resp_at(now, 0), 1), &present) &&
                 strcmp(present.field, place.field) == 0;
    freeReplyObject(now);
    return now != NULL;
}

static bool take_groups(struct redis *redis, struct group_reader *reader, const redisReply *page,
                        struct error *err)
{
    struct spread_record records[GROUP_PAGE] = {0};
    size_t count = resp_count(page) < GROUP_PAGE ? resp_count(page) : GROUP_PAGE;
    for (size_t i = 0; i < count; i++)
        records[i].is_wanted = spread_place_of(resp_at(resp_at(page, i), 1), &records[i].place);
    bool ok = spread_read(redis, records, count, err);
    for (size_t i = 0; ok && i < count; i++) {
        struct group_entry entry = parse_group(reader, resp_at(page, i));
        if (records[i].place.key) {
            entry.has_record = true;
            entry.record = buf_span(&records[i].bytes);
        }
        if (entry.record.size > reader->largest_bytes)
            reader->largest_bytes = entry.record.size;
        bool is_missing = records[i].place.key && !entry.record.size;
        if (is_missing && !(ok = check_loss(redis, reader, &entry, records[i].place, err)))
            break;
        if (!is_missing || entry.is_lost)
            ok = reader->on_entry(reader->arg, &entry, err);
        stream_bookmark_advance(&reader->at, resp_at(page, i));
    }
    for (size_t i = 0; i < count; i++)
        buf_free(&records[i].bytes);
    return ok;
}

/* Redis sends a page whole, so its length is judged by the largest record so far. While few have
 * been seen, it is no longer than their number. */
static size_t next_page_length(const struct group_reader *reader)
{
    size_t length = GROUP_PAGE_BYTES / (reader->largest_bytes + 1), seen = (size_t)reader->at.count;
    length = length < seen ? length : seen;
    return length < 1 ? 1 : length < GROUP_PAGE ? length : GROUP_PAGE;
}

bool store_read_groups(struct redis *redis, struct group_reader *reader, struct error *err)
{
    const char *run = reader->settings->name, *stream = STREAM_NAMES[reader->stream];
    bool ok = true;
    for (bool is_full = true; ok && is_full;) {
        size_t length = next_page_length(reader);
        redisReply *page = redis_call(
            redis, stream_next_page(run, stream, &reader->at, reader->last_id, (int64_t)length),
            err);
        is_full = resp_count(page) == length;
        ok = page && take_groups(redis, reader, page, err);
        freeReplyObject(page);
    }
    return ok;
}

void ledger_reader_take(struct ledger_reader *reader, const redisReply *page)
{
    for (size_t i = 0; i < resp_count(page); i++) {
        struct ledger_entry entry;
        if (ledger_entry_parse(&entry, resp_at(page, i)))
            reader->on_entry(reader->arg, &entry);
        else if (reader->on_unreadable)
            reader->on_unreadable(reader->arg, entry.id);
        stream_bookmark_advance(&reader->at, resp_at(page, i));
    }
}

bool store_read_ledger(struct redis *redis, const char *run, struct ledger_reader *reader,
                       int64_t limit, struct error *err)
{
    for (size_t count = 1; count && reader->at.count < limit;) {
        int64_t left = limit - reader->at.count, size = left < LEDGER_PAGE ? left : LEDGER_PAGE;
        redisReply *page =
            redis_call(redis, stream_next_page(run, "ledger", &reader->at, NULL, size), err);
        if (!page)
            return false;
        ledger_reader_take(reader, page);
        count = resp_count(page);
        freeReplyObject(page);
    }
    return true;
}

struct ledger_fetch {
    struct ledger_reader *reader;
    void (*on_page)(void *arg, int64_t count);
};

static void on_ledger_reply(void *arg, const redisReply *page)
{
    const struct ledger_fetch *fetch = arg;
    ledger_reader_take(fetch->reader, page);
    fetch->on_page(fetch->reader->arg,
                   page && !resp_is_error(page) ? (int64_t)resp_count(page) : -1);
}

void store_fetch_ledger(struct redis *redis, const char *run, struct ledger_reader *reader,
                        int64_t limit, void (*on_page)(void *arg, int64_t count))
{
    struct ledger_fetch fetch = {reader, on_page};
    redis_send_copy(redis, stream_next_page(run, "ledger", &reader->at, NULL, limit),
                    on_ledger_reply, &fetch, sizeof fetch);
}
