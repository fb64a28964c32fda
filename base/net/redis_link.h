/* One pipelined connection to one Redis server. Its owner opens it, greets the server, and opens it
 * again once it has closed.
 *
 * hiredis parses the replies. The transport is ours, because packaged hiredis has no TLS. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/net/redis_url.h"
#include "base/net/resp.h"

enum { REDIS_SILENCE_LIMIT_S = 15 };

/* `reply` is NULL if the connection was lost, and redis_loss then says how. */
typedef void (*redis_reply_fn)(void *arg, const redisReply *reply);

enum redis_loss {
    REDIS_CUT,        /* The command may or may not have run. */
    REDIS_GIVEN_UP,   /* Likewise, but this side closed the connection. */
    REDIS_REDIRECTED, /* It did not run, as the cluster is changing. */
};

/* Only for a callback that has been given NULL. */
enum redis_loss redis_loss(void);

/* What must have a write before its reply counts. {0} asks for nothing. */
struct redis_confirmation {
    int64_t replicas;
    bool aof; /* On disk, on the server and on those replicas. */
};

/* Read-only outside redis_link.c, but for the first two. */
struct redis_link {
    unsigned silence_limit_s;               /* Opening resets both. */
    struct redis_confirmation confirmation; /* Replies wait for it. */

    char address[320];
    bool is_open, is_ready;
    struct error problem; /* Why it last closed. Clear while it is ready. */
    bool is_unsettled;    /* That was a cluster's word, which soon changes. */
    uint64_t closed_ms;
    unsigned silent_s; /* For which an answer has been due. */

    /* Private. */
    const struct redis_url *url;
    struct channel *channel;
    redisReader *reader;
    redisReply *delivering;
    struct list pending, unconfirmed;
    bool is_confirming;
    struct timer *watchdog;
    uint64_t received; /* By the server, at the last check. */
    uint64_t answered; /* The end of the last command that was. */
    void (*on_close)(void *arg, const char *why);
    void *arg;
};

/* `url` is borrowed. `on_close` follows the callbacks of the commands that went unanswered. */
void redis_link_init(struct redis_link *link, const struct redis_url *url,
                     void (*on_close)(void *arg, const char *why), void *arg);

/* Outstanding callbacks are dropped. Not for use inside one of this link's callbacks. */
void redis_link_free(struct redis_link *link);

/* Nothing may be outstanding. Until redis_link_set_ready, any error reply closes it. */
void redis_link_open(struct redis_link *link, const char *address);
void redis_link_log_in(struct redis_link *link);
void redis_link_set_ready(struct redis_link *link);
void redis_link_close(struct redis_link *link, const char *why);

/* It must be open. With a `size`, `on_reply` gets a copy of that many bytes at `arg`. It may be
 * NULL. */
void redis_link_send(struct redis_link *link, struct resp_command command, redis_reply_fn on_reply,
                     const void *arg, size_t size);

/* For a callback that wants to keep its reply. Free it with freeReplyObject. */
redisReply *redis_link_take_reply(struct redis_link *link);

/* Bytes of commands that are not answered yet. */
uint64_t redis_link_backlog(const struct redis_link *link);
