/* How an environment reaches a service. It opens no socket: it returns ENV_CALL, the engine makes
 * the request, and calls it again with the same arguments and the reply. The engine itself retries
 * timeouts, refused connections, 429, 5xx and the like, so those are not passed on, except as a
 * service's `keeps_state` says.
 *
 * It has its own folder as scoring/ uses it too, and may not include what is directly in envs/. */
#pragma once

#include "base/net/http.h"

enum env_status {
    ENV_DONE,
    ENV_CALL,
    ENV_REFUSED, /* The reply is of no use and changed nothing, so the request may be made again. */
    ENV_FAILED,  /* The rollout gets no reward. From ENV_REFUSED on, `err` says why. */
    ENV_HOPELESS, /* The same, by a fault that has repeated, so the example gets no further try. */
    ENV_LOST,     /* Its state is gone through no fault of the example's. The group starts again. */
};

/* Ends env_warm. `err->kind` is set if a process cannot be made ready. */
typedef void (*env_ready_fn)(void *arg, const struct error *err);

/* A user's service, over HTTP or in a child process: its address, its key and the limits on calls
 * to it. */
struct service {
    const char *kind; /* Such as "scorer" or "host", for messages. */
    const char *url;  /* Or the name of a process. */
    struct rpc *process;
    uint64_t timeout_ms;
    size_t max_reply_bytes;
    unsigned max_concurrent;  /* From one process. */
    const char *key_variable; /* NULL if it takes no key. */
    char *key;                /* NULL if the variable has none that can be sent. */
    char *key_line;
    const char *headers[3]; /* For every request, the key's line included. Ends with NULL. */
    /* A body that a well service accepts, or NULL if any request may be repeated to find out. */
    const char *probe;
    /* Whether a refusal of that probe shows a well service all the same. May be NULL. */
    bool (*excuses_probe)(const struct service *s, const struct http_reply *reply);
    /* A request that it may have acted on is not made again: the environment gets the failure. */
    bool keeps_state;
};

/* Zeroed before each start, step, tool call, scoring and close, and kept until that is done. */
struct env_exchange {
    const struct http_reply *reply; /* In: NULL the first time. */
    unsigned stage;                 /* The environment's own bookmark. */
    const struct service *service;  /* Out. */
    struct http_request request;    /* Out. Its strings must last until the next call. */
    bool is_untimed;                /* Out: it uses none of the [[env]]'s `timeout`. */
    struct buf body;                /* Out: storage that `request.body` may point into. */
    void *memory;                   /* The environment's own heap block, or NULL. */
};

/* Makes `exchange` a request to the service. A `body` whose `data` is NULL makes it a GET. */
static inline void env_exchange_ask(struct env_exchange *exchange, const struct service *s,
                                    struct span body)
{
    exchange->service = s;
    exchange->request = (struct http_request){
        s->url, body, s->headers, s->timeout_ms, s->max_reply_bytes, .process = s->process};
}

static inline void env_exchange_reset(struct env_exchange *exchange)
{
    buf_free(&exchange->body);
    free(exchange->memory);
    *exchange = (struct env_exchange){0};
}
