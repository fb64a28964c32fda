/* An HTTP server on the event loop: libmicrohttpd, with no threads.
 *
 * When it has as many connections as it may, the one that has waited longest for its client makes
 * room for the next, so idle clients cannot keep others out. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct httpd_limits {
    size_t max_body_bytes; /* A longer body gets status 413 and never reaches the handler. */
    unsigned max_connections;
    unsigned file_percent; /* Connections take at most this much of the limit on open files. */
    unsigned idle_seconds;
};

/* Valid until it is answered, even if the client has gone, or until the server is freed. */
struct httpd_request {
    const char *method;
    const char *path; /* Decoded, without the query. Outside text: not always UTF-8. */
    struct span body;
};

/* Gets each whole request, and must answer it with httpd_reply, at once or later. */
typedef void (*httpd_handler_fn)(void *arg, struct httpd_request *request);

struct httpd;

/* `address` is HOST:PORT or [IPV6]:PORT. An empty host is loopback, and port 0 is any free port.
 * Raises the limit on open files. */
struct httpd *httpd_new(const char *address, struct httpd_limits limits, httpd_handler_fn handler,
                        void *arg, struct error *err);

/* Hangs up on requests not yet answered. Not for use inside the handler. */
void httpd_free(struct httpd *server);

/* Such as "http://127.0.0.1:8000", with the port that was really bound. */
const char *httpd_url(const struct httpd *server);

/* Names and values in turn, ending with NULL, to send with every reply. They are borrowed. */
void httpd_set_headers(struct httpd *server, const char *const *headers);

/* The value of a request's header, or of an argument in its query; or NULL. */
const char *httpd_header(const struct httpd_request *request, const char *name);
const char *httpd_query(const struct httpd_request *request, const char *name);

/* Takes the contents of `body`, and leaves it empty. */
void httpd_reply(struct httpd_request *request, unsigned status, const char *content_type,
                 struct buf *body);

/* A reply in plain text, which is copied. */
void httpd_reply_text(struct httpd_request *request, unsigned status, const char *text);
