/* A child process that answers JSON-RPC on its standard input and output, a message to a line.
 *
 * A request starts it if it is not running, so that is also how it is restarted. Requests wait
 * until it has answered `initialize`. While any is under way it is pinged, and one that stays
 * silent is killed. Whatever it started is killed with it. If rollq itself is killed, the process
 * gets only SIGTERM, and has to end its own children. */
#pragma once

#include "base/json.h"
#include "base/net/http.h"

#define RPC_PING "{\"method\":\"ping\"}"

struct rpc;

/* The pointers are borrowed. */
struct rpc_options {
    const char *name;           /* For the log. */
    const json_t *command;      /* A list of strings. The program is looked up on PATH. */
    const char *folder;         /* To run it in, or NULL. */
    const json_t *greeting;     /* The parameters of `initialize`, as they are at each start. */
    const char *after_greeting; /* A whole line to send next, or NULL. */
    const char *if_missing;     /* The remedy when there is no such program, */
    const char *if_mute;        /* and when it ends without a word. */
    /* If set, whether an `error` for `initialize` means only that it needs no greeting. */
    bool (*needs_no_greeting)(const json_t *error);
    uint64_t silence_ms;
    uint64_t start_ms;            /* 0 for 30 minutes. */
    bool (*may_start)(void *arg); /* If set, requests wait until it agrees. */
    void *arg;
};

struct rpc *rpc_new(const struct rpc_options *options);

/* As rpc_stop, and waits for it. Requests under way get no reply. Not for use inside a callback. */
void rpc_free(struct rpc *rpc);

/* As http_send. The body is an object with `method` and any `params`, and a reply's is the whole
 * response. The status is 503 if that is the error's code, and otherwise 200. Without a response,
 * `unreachable` means that the process did not start, and `was_unread` that it ended before it had
 * read the request. */
struct http_transfer *rpc_send(struct rpc *rpc, const struct http_request *request,
                               http_done_fn on_done, void *arg);

/* As http_send_and_wait. The process may be silent meanwhile. */
void rpc_send_and_wait(struct rpc *rpc, const struct http_request *request, http_done_fn on_done,
                       void *arg);

/* Closes its input, and gives it 10 s to exit, without waiting. No request may be under way.
 * Not for use inside a callback. */
void rpc_stop(struct rpc *rpc);

struct rpc_state {
    json_t *description; /* Its last answer to `initialize`, or NULL. */
    bool is_ungreeted;   /* That answer is an error, which `needs_no_greeting` has excused. */
    bool is_running;
    bool is_leaving;    /* One that was stopped has not exited yet. */
    bool is_overloaded; /* It has been slow to answer pings for several seconds. */
    size_t requests;
    uint64_t stalled_ms; /* For how long in all it has been starting, or has left a ping waiting. */
};

struct rpc_state rpc_state(const struct rpc *rpc);
