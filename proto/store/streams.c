#include "proto/store/streams.h"

#include "base/text.h"
#include "proto/store/calls.h"

enum { GROUP_PAGE = 32, LEDGER_PAGE = 2048 };

const char *const ENTRY_NUMBER_NAMES[] = {"step", "index",  "generation",  "version",    "expected",
                                          "done", "failed", "min_version", "max_version"};

const char *const STREAM_NAMES[] = {"groups", "evals", "failures", "filtered"};

const char *stream_bookmark_id(const struct stream_bookmark *at)
{
    return at->id[0] ? at->id : "0-0";
}

static void advance(struct stream_bookmark *at, const redisReply *entry)
{
    text_copy_printable(at->id, sizeof at->id, resp_span(resp_at(entry, 0)));
    at->count++;
}

static struct resp_command next_page(const char *run, const char *stream,
                                     const struct stream_bookmark *at, int64_t size)
{
    char after[sizeof at->id + 1];
    snprintf(after, sizeof after, "(%s", stream_bookmark_id(at));
    struct resp_command command = RESP("XRANGE", store_key(run, stream).text, after, "+", "COUNT");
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

bool store_read_groups(struct redis *redis, struct group_reader *reader, int64_t limit,
                       struct error *err)
{
    const char *run = reader->settings->name, *stream = STREAM_NAMES[reader->stream];
    bool ok = true;
    for (size_t count = GROUP_PAGE; ok && count == GROUP_PAGE && reader->at.count < limit;) {
        redisReply *page = redis_call(redis, next_page(run, stream, &reader->at, GROUP_PAGE), err);
        ok = page != NULL;
        count = resp_count(page);
        for (size_t i = 0; ok && i < count && reader->at.count < limit; i++) {
            struct group_entry entry = parse_group(reader, resp_at(page, i));
            ok = reader->on_entry(reader->arg, &entry, err);
            advance(&reader->at, resp_at(page, i));
        }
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
        advance(&reader->at, resp_at(page, i));
    }
}

bool store_read_ledger(struct redis *redis, const char *run, struct ledger_reader *reader,
                       int64_t limit, struct error *err)
{
    for (size_t count = 1; count && reader->at.count < limit;) {
        int64_t left = limit - reader->at.count, size = left < LEDGER_PAGE ? left : LEDGER_PAGE;
        redisReply *page = redis_call(redis, next_page(run, "ledger", &reader->at, size), err);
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
    redis_send_copy(redis, next_page(run, "ledger", &reader->at, limit), on_ledger_reply, &fetch,
                    sizeof fetch);
}
