/* A ZeroMQ ROUTER or DEALER on the event loop, carrying one frame a message. */
#pragma once

#include "base/net/curve.h"

enum { ZSOCK_MAX_MESSAGE_BYTES = 1 << 20, ZSOCK_MAX_QUEUED_MESSAGES = 100000 };

struct zsock;

/* `route` names the sender on a ROUTER. A message of several frames arrives with an empty body.
 * The callback may free the socket. */
typedef void (*zsock_message_fn)(void *arg, struct span route, struct span body);

/* With `keys`, which must outlive the socket, only peers that hold a known key get through. A
 * socket that cannot be secured is not opened. */
struct zsock *zsock_bind(const char *address, const struct curve_keys *keys,
                         zsock_message_fn on_message, void *arg, struct error *err);
struct zsock *zsock_connect(const char *address, const struct curve_keys *keys,
                            zsock_message_fn on_message, void *arg, struct error *err);

/* Gives messages that are still queued up to half a second to leave. */
void zsock_free(struct zsock *s);

/* Never blocks. Fails when the peer is gone or its queue is full. A DEALER passes no route. */
bool zsock_send(struct zsock *s, struct span route, struct span body);

/* The address as bound, with any `*` port filled in. */
const char *zsock_address(const struct zsock *s);

/* Whether only this machine can reach `address`. */
bool zsock_is_local(const char *address);
