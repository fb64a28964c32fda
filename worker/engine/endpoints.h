/* The inference servers: which to use, and which are sick.
 *
 * A failed request may be the server's fault or the example's. After a few failures in a row a
 * one-token request decides: a server that cannot answer that either is ejected, and is probed
 * until it can. */
#pragma once

#include "base/json.h"
#include "base/net/http.h"

enum route { ROUTE_CHAT, ROUTE_TEMPLATE, ROUTE_TOKENIZE, ROUTES };

struct endpoint {
    const char *base_url;
    char *urls[ROUTES];
    size_t load; /* Rollouts assigned to it. */
    bool down;
    uint64_t answers;  /* Good replies so far, probes included. */
    uint64_t outages;  /* Times it was ejected. */
    double latency_ms; /* A moving average. */
    bool gave_tokens;
    unsigned tokenless_replies;

    /* Private. */
    struct endpoints *pool;
    unsigned failures, failed_probes; /* In a row. */
    bool probing;
    struct http_transfer *probe;
    struct buf probe_body;
    struct timer *probe_timer;
};

struct endpoints_options {
    const json_t *base_urls;
    struct http_client *http;
    const char *const *headers;
    uint64_t timeout_ms;
    void (*on_verdict)(void *arg); /* A probed endpoint was found well, or was ejected. */
    void *arg;
};

struct endpoints;

/* The options' pointers are borrowed. */
struct endpoints *endpoints_new(const struct endpoints_options *options);
void endpoints_free(struct endpoints *pool);

/* The model that probes ask for. */
void endpoints_set_model(struct endpoints *pool, const char *model);

/* The least loaded endpoint that is not down, or NULL. */
struct endpoint *endpoints_pick(struct endpoints *pool);

/* NULL while any endpoint is usable; otherwise why the last one was ejected. */
const char *endpoints_outage(const struct endpoints *pool);

/* NULL past the last. */
const struct endpoint *endpoints_at(const struct endpoints *pool, size_t index);

/* May call `on_verdict`. */
void endpoint_answered(struct endpoint *e);

void endpoint_failed(struct endpoint *e, const struct http_reply *reply);

/* Asks for a verdict, after any Retry-After in `failure`, which may be NULL. */
void endpoint_probe(struct endpoint *e, const struct http_reply *failure);
