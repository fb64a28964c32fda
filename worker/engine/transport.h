/* All that the engine needs of the world, so that a test can give it a fake clock and network. */
#pragma once

#include "base/net/http.h"

struct transport {
    uint64_t (*now_ms)(void);
    /* As http_send, or rpc_send for a request to a process. */
    struct http_transfer *(*send)(struct transport *t, const struct http_request *request,
                                  http_done_fn on_done, void *arg);
    /* Has `on_wake` called once, later. Replaces any earlier request. */
    void (*wake)(struct transport *t, uint64_t after_ms);
    void (*free)(struct transport *t);

    void (*on_wake)(void *arg); /* Set by the engine. */
    void *arg;
};

/* On the event loop. `ca_file` may be NULL. */
struct transport *transport_new(const char *ca_file);
