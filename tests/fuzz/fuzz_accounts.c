/* The first two lines are a run's stored accounts, `sums` and `uses:0`. Each further one is a
 * ledger entry, as names and values between spaces. Whatever they hold, an audit must be able to
 * print the accounts, and they must read back as they were stored. */
#include "base/text.h"
#include "proto/store/accounts.h"
#include "tests/fuzz/fixture.h"

enum { NEXT_SEQ = 40 };

static const struct settings *settings(void)
{
    static struct settings s = {
        .sources = {{.kind = SOURCE_TRAIN, .example_count = 2},
                    {.kind = SOURCE_EVAL, .example_count = 2}},
        .source_count = 2,
        .groups_per_step = 2,
        .paced = true,
    };
    return &s;
}

/* As Redis would send those arguments back, after `prefix`. */
static redisReply *reply_take(const char *prefix, struct resp_command *command)
{
    struct buf bytes = {0};
    buf_add_text(&bytes, prefix);
    resp_write_take(&bytes, command);
    redisReader *reader = mem_check(redisReaderCreate());
    void *reply = NULL;
    redisReaderFeed(reader, bytes.data, bytes.size);
    REQUIRE(redisReaderGetReply(reader, &reply) == REDIS_OK && reply);
    redisReaderFree(reader);
    buf_free(&bytes);
    return reply;
}

static void take_entry(struct accounts *a, struct span line)
{
    struct resp_command fields = {0};
    while (line.size)
        resp_add(&fields, take_until(&line, ' '));
    redisReply *page = reply_take("*1\r\n*2\r\n+9-0\r\n", &fields);
    ledger_reader_take(&a->reader, page);
    freeReplyObject(page);
}

static void check_printable(const struct accounts *a)
{
    for (size_t i = 0; i < json_array_size(a->faults); i++)
        REQUIRE(json_is_string(json_array_get(a->faults, i)));
    REQUIRE(a->fault_count >= (int64_t)json_array_size(a->faults));
    REQUIRE(a->cut_groups >= 0 && a->reader.at.count >= 0);
}

static bool has_outgrown_the_limit(const redisReply *hash)
{
    json_t *sums = json_parse(resp_span(resp_field(hash, "sums")), &(struct error){0}), *value;
    const char *name;
    bool is_over = false;
    json_object_foreach (sums, name, value)
        is_over |= json_integer_value(value) > ACCOUNTS_MAX_COUNT;
    json_decref(sums);
    return is_over;
}

static void check_round_trip(struct accounts *a)
{
    struct resp_command once = {0}, twice = {0}, copy = {0};
    accounts_store(a, &once);
    resp_add_command(&copy, &once);
    redisReply *hash = reply_take("", &copy);
    struct accounts again;
    accounts_open(&again, settings(), NEXT_SEQ, hash);
    accounts_store(&again, &twice);
    REQUIRE(span_equal(buf_span(&once.arguments), buf_span(&twice.arguments)) ||
            has_outgrown_the_limit(hash));
    accounts_close(&again);
    freeReplyObject(hash);
    buf_free(&once.arguments);
    buf_free(&twice.arguments);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span rest = {(const char *)data, size};
    struct resp_command fields = RESP("sums");
    resp_add(&fields, take_until(&rest, '\n'));
    resp_add_text(&fields, "uses:0");
    resp_add(&fields, take_until(&rest, '\n'));
    redisReply *hash = reply_take("", &fields);
    struct accounts a;
    accounts_open(&a, settings(), NEXT_SEQ, hash);
    while (rest.size)
        take_entry(&a, take_until(&rest, '\n'));
    accounts_check_gaps(&a);
    check_printable(&a);
    check_round_trip(&a);
    accounts_close(&a);
    freeReplyObject(hash);
    return 0;
}
