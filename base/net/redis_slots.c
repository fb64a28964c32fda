#include "base/net/redis_slots.h"

#include <inttypes.h>

#include "base/text.h"

/* CRC-16/XMODEM of the hash tag, or of the whole key if it has none. */
unsigned redis_slot_of(const char *key)
{
    const char *open = strchr(key, '{'), *close = open ? strchr(open, '}') : NULL;
    struct span hashed = close && close > open + 1
                             ? (struct span){open + 1, (size_t)(close - open - 1)}
                             : span_of(key);
    unsigned crc = 0;
    for (size_t i = 0; i < hashed.size; i++) {
        crc ^= (unsigned)(unsigned char)hashed.data[i] << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xFFFF;
    }
    return crc % REDIS_SLOTS;
}

char *redis_node_address(struct span host, int64_t port, const char *asked)
{
    static const char IN_HOSTS[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.:_-";
    bool is_valid = port > 0 && port <= UINT16_MAX && host.size <= REDIS_MAX_HOST_BYTES;
    for (size_t i = 0; is_valid && i < host.size; i++)
        is_valid = memchr(IN_HOSTS, host.data[i], sizeof IN_HOSTS - 1);
    if (!is_valid)
        return NULL;
    if (!host.size)
        return mem_printf("%.*s:%" PRId64, (int)(strrchr(asked, ':') - asked), asked, port);
    return mem_printf(memchr(host.data, ':', host.size) ? "[%.*s]:%" PRId64 : "%.*s:%" PRId64,
                      (int)host.size, host.data, port);
}

char *redis_moved_address(const char *error, const char *asked)
{
    const char *space = strrchr(error, ' '), *colon = strrchr(error, ':');
    int64_t port;
    if (!text_starts_with(span_of(error), "MOVED ") || !colon || colon < space ||
        !text_to_int(span_of(colon + 1), &port))
        return NULL;
    return redis_node_address((struct span){space + 1, (size_t)(colon - space - 1)}, port, asked);
}

/* Returns its index plus 1, or 0. */
static uint16_t add_node(struct redis_slots *slots, const redisReply *node, const char *asked)
{
    char *address =
        redis_node_address(resp_span(resp_at(node, 0)), resp_int(resp_at(node, 1), 0), asked);
    size_t index = 0;
    while (address && index < slots->node_count && strcmp(slots->nodes[index], address) != 0)
        index++;
    bool has_place = address && index < REDIS_MAX_NODES;
    if (has_place && index == slots->node_count)
        slots->nodes[slots->node_count++] = address;
    else
        free(address);
    return has_place ? (uint16_t)(index + 1) : 0;
}

void redis_slots_read(struct redis_slots *slots, const redisReply *reply, const char *asked)
{
    enum { FIRST, LAST, PRIMARY, REPLICAS };
    redis_slots_clear(slots);
    size_t ranges = resp_count(reply) < REDIS_SLOTS ? resp_count(reply) : REDIS_SLOTS;
    for (size_t i = 0; i < ranges; i++) {
        const redisReply *range = resp_at(reply, i);
        int64_t first = resp_int(resp_at(range, FIRST), -1);
        int64_t last = resp_int(resp_at(range, LAST), -1);
        if (first < 0 || last < first || last >= REDIS_SLOTS)
            continue;
        uint16_t owner = add_node(slots, resp_at(range, PRIMARY), asked);
        /* Stopping at an overlap bounds the work. */
        for (int64_t slot = first; owner && slot <= last && !slots->owners[slot]; slot++)
            slots->owners[slot] = owner;
    }
    slots->primary_count = slots->node_count;
    for (size_t i = 0; i < ranges; i++)
        for (size_t at = REPLICAS; at < resp_count(resp_at(reply, i)); at++)
            add_node(slots, resp_at(resp_at(reply, i), at), asked);
}

void redis_slots_clear(struct redis_slots *slots)
{
    for (size_t i = 0; i < slots->node_count; i++)
        free(slots->nodes[i]);
    memset(slots, 0, sizeof *slots);
}

const char *redis_slots_owner(const struct redis_slots *slots, const char *key)
{
    uint16_t owner = slots->owners[redis_slot_of(key)];
    return owner ? slots->nodes[owner - 1] : NULL;
}
