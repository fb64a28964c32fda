/* Any reply, as a map of slots or as a redirection, may name only usable addresses, and may give a
 * slot only to a primary. */
#include "base/net/redis_link.h"
#include "base/net/redis_slots.h"
#include "base/text.h"
#include "tests/fuzz/fixture.h"

static const char ASKED[] = "[::1]:7000";

/* It becomes part of a URL, where these characters would name something else. */
static void check_address(const char *address)
{
    const char *colon = strrchr(address, ':');
    int64_t port;
    REQUIRE(strlen(address) < sizeof((struct redis_link *)NULL)->address);
    REQUIRE(colon && colon > address && !strpbrk(address, "/@?#% \r\n"));
    REQUIRE(text_to_int(span_of(colon + 1), &port) && port > 0 && port <= UINT16_MAX);
}

static void check_map(const redisReply *reply)
{
    static struct redis_slots slots;
    redis_slots_read(&slots, reply, ASKED);
    REQUIRE(slots.primary_count <= slots.node_count && slots.node_count <= REDIS_MAX_NODES);
    for (size_t i = 0; i < slots.node_count; i++) {
        check_address(slots.nodes[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            REQUIRE(strcmp(slots.nodes[earlier], slots.nodes[i]) != 0);
    }
    for (size_t slot = 0; slot < REDIS_SLOTS; slot++)
        REQUIRE(slots.owners[slot] <= slots.primary_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    redisReader *reader = mem_check(redisReaderCreate());
    /* hiredis allocates what a header claims, and no whole reply has more elements than bytes. */
    reader->maxelements = (long long)size + 1;
    redisReaderFeed(reader, (const char *)data, size);
    void *reply = NULL;
    if (redisReaderGetReply(reader, &reply) == REDIS_OK && reply) {
        check_map(reply);
        char *address = redis_moved_address(resp_text(reply), ASKED);
        if (address)
            check_address(address);
        free(address);
    }
    freeReplyObject(reply);
    redisReaderFree(reader);
    return 0;
}
