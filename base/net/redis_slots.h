/* Which node of a Redis Cluster has which key. */
#pragma once

#include "base/net/resp.h"

enum { REDIS_SLOTS = 16384, REDIS_MAX_NODES = 1000, REDIS_MAX_HOST_BYTES = 255 };

unsigned redis_slot_of(const char *key);

/* Starts as {0}. */
struct redis_slots {
    char *nodes[REDIS_MAX_NODES]; /* HOST:PORT. The primaries come first. */
    size_t node_count, primary_count;
    uint16_t owners[REDIS_SLOTS]; /* An index into `nodes` plus 1, or 0. */
};

/* Reads the reply of the node at `asked` to CLUSTER SLOTS, leaving out what makes no sense. */
void redis_slots_read(struct redis_slots *slots, const redisReply *reply, const char *asked);
void redis_slots_clear(struct redis_slots *slots);

/* NULL if no node has its slot. */
const char *redis_slots_owner(const struct redis_slots *slots, const char *key);

/* HOST:PORT, which the caller frees, or NULL if that is no address. An empty host stands for that
 * of `asked`. */
char *redis_node_address(struct span host, int64_t port, const char *asked);

/* The same for the node that a MOVED error names. */
char *redis_moved_address(const char *error, const char *asked);
