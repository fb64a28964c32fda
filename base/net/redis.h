/* A pipelined Redis client on the event loop, which keeps reconnecting.
 *
 * hiredis parses the replies. The transport is ours, because packaged hiredis has no TLS. */
#pragma once

#include "base/error.h"
#include "base/net/redis_url.h"
#include "base/net/resp.h"

struct redis;

/* `reply` is NULL if the connection was lost, and then the command may or may not have run. */
typedef void (*redis_reply_fn)(void *arg, const redisReply *reply);

/* `scripts` ends with NULL, and is loaded on every connection. Fails on a bad URL only. */
struct redis *redis_new(const char *url, const char *const *scripts, struct error *err);

/* Outstanding callbacks are dropped. Not for use inside one of this client's callbacks. */
void redis_free(struct redis *r);

/* Calls back whenever the client becomes ready, and whenever a connection or attempt fails. */
void redis_watch(struct redis *r, void (*on_change)(void *arg), void *arg);

bool redis_ready(const struct redis *r);

/* Why the client is not ready. Clear during the first attempt. */
const struct error *redis_problem(const struct redis *r);

/* The URL without credentials. */
const char *redis_location(const struct redis *r);

/* An EVALSHA of script number `script` with one key; add its arguments. */
struct resp_command redis_script(const struct redis *r, size_t script, const char *key);

/* The client must be ready. `on_reply` is called once, later, in the order of sending. */
void redis_send_take(struct redis *r, struct resp_command *command, redis_reply_fn on_reply,
                     void *arg);

/* The same, but `on_reply` gets a copy of the `size` bytes at `arg`, which the client frees. */
void redis_send_copy(struct redis *r, struct resp_command command, redis_reply_fn on_reply,
                     const void *arg, size_t size);

/* These two run the loop, so they are for commands and not for callbacks. */

/* Waits for the outcome of the current attempt to connect. */
bool redis_wait_ready(struct redis *r, struct error *err);

/* An error reply is a failure too. The caller frees the reply with freeReplyObject. */
redisReply *redis_call(struct redis *r, struct resp_command command, struct error *err);
