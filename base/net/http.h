/* HTTP requests on the event loop: libcurl, with connections kept alive. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

/* Readable bytes that follow every reply's body, for parsers that read in blocks. */
enum { HTTP_BODY_PADDING = 64 };

struct http_request {
    const char *url;
    struct span body;           /* JSON to POST, borrowed until the reply; GET if `data` is NULL. */
    const char *const *headers; /* "Name: value" lines ending with NULL, or NULL. */
    uint64_t timeout_ms;
    size_t max_reply_bytes;
    struct rpc *process; /* If set, it is for rpc_send, and `url` is only a name. */
    bool is_delete;      /* In place of a GET. */
    const char
        *address; /* If set, it is dialled for the URL's host, whose name TLS still checks. */
};

/* Valid during the callback only. */
struct http_reply {
    long status;         /* 0 when no whole reply came. */
    const char *failure; /* Why, when `status` is 0. */
    bool unreachable;    /* No connection could be made. */
    bool timed_out;
    bool untrusted; /* The server's certificate was not accepted. */
    bool too_large;
    bool was_unread; /* Its process ended before it had read the request. */
    struct span body;
    void *easy;                 /* libcurl's handle, for the headers. */
    const char *proxy_variable; /* That named the proxy which it went through, or NULL. */
};

/* The value of a reply's header, or NULL. */
const char *http_reply_header(const struct http_reply *reply, const char *name);

enum { HTTP_MAX_RETRY_AFTER_S = 120 };

/* What the Retry-After header asks for, up to that limit, or 0. `easy` is a reply's, or any
 * libcurl handle, or NULL. */
uint64_t http_retry_after_ms(void *easy);

typedef void (*http_done_fn)(void *arg, const struct http_reply *reply);

struct http_client;

struct http_transfer {
    void (*cancel)(struct http_transfer *transfer);
};

/* `ca_file` replaces the system's certificate authorities; it may be NULL. */
struct http_client *http_client_new(const char *ca_file);

/* Every transfer must have ended or been cancelled. Not for use inside `on_done`. */
void http_client_free(struct http_client *client);

/* `on_done` is called once, later, unless the transfer is cancelled first. */
struct http_transfer *http_send(struct http_client *client, const struct http_request *request,
                                http_done_fn on_done, void *arg);

/* Sends one request and runs the loop until `on_done` has been called. For commands only. */
void http_send_and_wait(const char *ca_file, const struct http_request *request,
                        http_done_fn on_done, void *arg);
