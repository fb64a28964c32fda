#include "tests/unit/test.h"

#include "base/net/redis_slots.h"
#include "proto/store/spread.h"

static struct redis_slots slots;

static void read_map(const char *wire)
{
    redisReader *reader = redisReaderCreate();
    void *reply = NULL;
    redisReaderFeed(reader, wire, strlen(wire));
    assert_int_equal(redisReaderGetReply(reader, &reply), REDIS_OK);
    assert_non_null(reply);
    redis_slots_read(&slots, reply, "[::1]:7000");
    freeReplyObject(reply);
    redisReaderFree(reader);
}

/* The values are those of CLUSTER KEYSLOT. */
TEST(a_key_hashes_by_its_first_tag_unless_that_is_empty)
{
    assert_int_equal(redis_slot_of("123456789"), 12739);
    assert_int_equal(redis_slot_of("rollq:{123456789}:{run}"), 12739);
    assert_int_equal(redis_slot_of("foo{}{bar}"), 8363);
    assert_int_equal(redis_slot_of("foo{{bar}}"), 4015);
}

TEST(a_map_lists_primaries_first_and_leaves_out_nonsense)
{
    read_map("*4\r\n"
             "*4\r\n:0\r\n:9999\r\n*2\r\n+a\r\n:1\r\n*2\r\n+fe80::2\r\n:2\r\n"
             "*3\r\n:12739\r\n:12739\r\n*2\r\n$-1\r\n:3\r\n"
             "*3\r\n:13000\r\n:16384\r\n*2\r\n+b\r\n:4\r\n"
             "*3\r\n:10000\r\n:12000\r\n*2\r\n+c/d@e\r\n:5\r\n");
    assert_int_equal(slots.primary_count, 2);
    assert_int_equal(slots.node_count, 3);
    assert_string_equal(redis_slots_owner(&slots, "foo{}{bar}"), "a:1");
    assert_string_equal(redis_slots_owner(&slots, "123456789"), "[::1]:3");
    assert_string_equal(slots.nodes[2], "[fe80::2]:2");
    assert_false(slots.owners[11000] || slots.owners[13000]);
    redis_slots_clear(&slots);
}

TEST(a_redirection_names_a_host_or_stays_on_the_same)
{
    const char *cases[][2] = {{"MOVED 1 node:7", "node:7"}, {"MOVED 1 ::2:7", "[::2]:7"},
                              {"MOVED 1 :7", "asked:7"},    {"MOVED 1 ?:7", NULL},
                              {"MOVED 1 node:0", NULL},     {"ASK 1 node:7", NULL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *address = redis_moved_address(cases[i][0], "asked:1");
        assert_string_equal(address ? address : "", cases[i][1] ? cases[i][1] : "");
        free(address);
    }
}

/* The sweeps of later releases must find these keys. */
TEST(a_run_has_a_shard_in_each_part_of_the_slots)
{
    const char *runs[] = {"a", "bio-search-l2.run_1", "test"};
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        for (size_t shard = 0; shard < SPREAD_SHARDS; shard++)
            assert_int_equal(redis_slot_of(spread_key(runs[i], shard).text) / 64, shard);
    assert_string_equal(spread_key("test", 0).text, "rollq:{test:16}:records");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_hashes_by_its_first_tag_unless_that_is_empty),
        cmocka_unit_test(a_map_lists_primaries_first_and_leaves_out_nonsense),
        cmocka_unit_test(a_redirection_names_a_host_or_stays_on_the_same),
        cmocka_unit_test(a_run_has_a_shard_in_each_part_of_the_slots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
