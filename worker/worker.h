/* The worker process: its conversation with the broker, and its life and death. */
#pragma once

#include "base/net/curve.h"
#include "base/net/exporter.h"

struct worker_options {
    const char *const *brokers;    /* Tried in turn; ends with NULL. */
    const struct curve_keys *keys; /* May be NULL. */
    const char *redis_url;         /* NULL to use the one that the broker names. */
    struct exporter *exporter;     /* May be NULL. */
    const char *const *allowed;    /* The code that it may run; ends with NULL. */
    size_t credit, capacity;       /* As in wire.h. */
    bool caps_episodes;            /* As in session.h. */
    size_t max_held_bytes;
    uint64_t grace_ms;    /* To finish tasks after SIGTERM. */
    uint64_t patience_ms; /* With a silent broker. */
    bool stay;
    bool quiet; /* The broker shares our terminal, and speaks for the run. */
};

/* Runs the event loop until the worker is done. Returns the exit status. */
int worker_serve(const struct worker_options *options);
