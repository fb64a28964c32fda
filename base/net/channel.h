/* A byte stream to a server, over TCP or TLS. libcurl makes the connection, so names, address
 * families and certificates are handled as they are for HTTP. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct channel;

/* How the `why` of on_close begins when the server's certificate is the reason. */
#define CHANNEL_UNTRUSTED "its certificate cannot be verified"

/* Each may free the channel. After `on_close` that is all there is left to do with it. */
struct channel_events {
    void (*on_data)(void *arg, struct span data);
    void (*on_close)(void *arg, const char *why);
    void *arg;
};

/* `address` is HOST:PORT. `ca_file` may be NULL. Failure to connect arrives as `on_close`. */
struct channel *channel_open(const char *address, bool tls, const char *ca_file,
                             struct channel_events events);
void channel_free(struct channel *c);

/* Where to append bytes. They leave together on the loop's next turn, once connected. */
struct buf *channel_output(struct channel *c);

/* How many bytes have been appended, and about how many the peer's machine has received. */
uint64_t channel_offered(const struct channel *c);
uint64_t channel_received(const struct channel *c);
