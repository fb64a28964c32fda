/* The broker process: it joins the scheduler to Redis and to the workers.
 *
 * There is one way to recover. After a restart, a lost connection, a rewind or a takeover, the
 * broker forgets all it knew, claims the run, and rebuilds the scheduler from Redis. */
#pragma once

#include "base/net/curve.h"
#include "base/net/exporter.h"
#include "proto/store/store.h"

struct broker_options {
    const struct settings *settings; /* Of a run that exists. */
    struct redis *redis;             /* From store_connect. */
    const char *address;
    const struct curve_keys *keys; /* May be NULL. */
    struct exporter *exporter;     /* May be NULL. */
    const char *redis_url;         /* For the status page's own connection. */
    const char *const *headers;    /* For the replicas' /metrics. Ends with NULL, or is NULL. */
    bool stay;
    bool quiet_address; /* The address is private to a supervisor, and not worth printing. */
};

enum broker_result {
    BROKER_COMPLETE,
    BROKER_STOPPED,    /* By a signal. The run can be resumed. */
    BROKER_RUN_FAILED, /* `err` has the run's reason. */
    BROKER_BROKEN,     /* `err` says why this process could not go on. */
};

/* Runs the event loop until the broker is done. Leaves no callback pending on `redis`. */
enum broker_result broker_serve(const struct broker_options *options, struct error *err);
