/* A pipelined Redis client on the event loop, which keeps reconnecting.
 *
 * Commands go to one server, its home: the URL's, the primary that the sentinels name, or the node
 * of a cluster that has the client's slot. While that slot is being moved, the client is not ready.
 * Only redis_send_to reaches a cluster's other nodes. */
#pragma once

#include "base/net/redis_link.h"

struct redis;

/* How long a blocking call waits for a cluster to settle. */
enum { REDIS_SETTLING_LIMIT_MS = 30000 };

/* `absent_key` is in the client's slot and never exists, so that a cluster redirects it as soon as
 * the slot begins to move. `scripts` ends with NULL, and is loaded on every connection. Either may
 * be NULL. Fails on a bad URL only. */
struct redis *redis_new(const char *url, const char *absent_key, const char *const *scripts,
                        struct error *err);

/* Outstanding callbacks are dropped. Not for use inside one of this client's callbacks. */
void redis_free(struct redis *r);

/* From now on, home's replies are passed on only once the writes before them are confirmed. A
 * server that cannot confirm them counts as away. */
void redis_require(struct redis *r, struct redis_confirmation confirmation);

/* The same for a cluster's replies to redis_send_to, before the first. */
void redis_require_of_nodes(struct redis *r, struct redis_confirmation confirmation);

/* Calls back whenever the client becomes ready, and whenever a connection or attempt fails. */
void redis_watch(struct redis *r, void (*on_change)(void *arg), void *arg);

bool redis_ready(const struct redis *r);

/* Why the client is not ready. Clear during the first attempt. */
const struct error *redis_problem(const struct redis *r);

/* The URL without credentials. */
const char *redis_location(const struct redis *r);

/* Both are 0 unless it is a cluster. */
size_t redis_primary_count(const struct redis *r);
size_t redis_replica_count(const struct redis *r);

/* An EVALSHA of script number `script` with one key; add its arguments. */
struct resp_command redis_script(const struct redis *r, size_t script, const char *key);

/* The client must be ready. `on_reply` is called once, later, in the order of sending. */
void redis_send_take(struct redis *r, struct resp_command *command, redis_reply_fn on_reply,
                     void *arg);

/* The same, but `on_reply` gets a copy of the `size` bytes at `arg`, which the client frees. */
void redis_send_copy(struct redis *r, struct resp_command command, redis_reply_fn on_reply,
                     const void *arg, size_t size);

/* Likewise, to the node that has `key`, in no order with commands for other keys. `on_reply` may
 * be NULL. */
void redis_send_to(struct redis *r, const char *key, struct resp_command command,
                   redis_reply_fn on_reply, const void *arg, size_t size);

struct redis_node {
    bool is_home;
    uint64_t backlog; /* Bytes that it has yet to answer, or UINT64_MAX if it is not connected. */
};

/* The node that has `key`. Asking also begins to connect to it. */
struct redis_node redis_node_of(struct redis *r, const char *key);

/* Why that node last failed. */
const struct error *redis_problem_of(struct redis *r, const char *key);

/* These two run the loop, so they are for commands and not for callbacks. */

/* Waits for the outcome of the current attempt to connect. */
bool redis_wait_ready(struct redis *r, struct error *err);

/* An error reply is a failure too. The caller frees the reply with freeReplyObject. */
redisReply *redis_call(struct redis *r, struct resp_command command, struct error *err);
