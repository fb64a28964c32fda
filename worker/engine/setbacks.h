/* What has gone wrong with one call so far, and what it should do about it. No I/O. */
#pragma once

#include "worker/engine/pool.h"

enum { SETBACKS_MAX_UPSTREAMS = 8 };

/* The faults of the call on one upstream. */
struct setback {
    struct upstream *upstream;
    enum fault fault; /* The last, as are the next two. */
    char *why;
    uint64_t serial;
    uint64_t pardons; /* The upstream's, when the request was sent. */
    unsigned failures;
    bool may_have_felled; /* The upstream was sound, took the request and then failed. */
};

/* Starts as {0}. */
struct setbacks {
    struct setback tried[SETBACKS_MAX_UPSTREAMS]; /* The latest is last. */
    size_t count;
    uint64_t first_ms, resume_ms;
    unsigned pauses, outages;
    bool is_retry; /* The next request counts as one. */

    /* A reply that was cut short, while a peer is asked whether it would go further. */
    struct buf cut_body;
    struct upstream *cut_by;
    struct extent cut;
};

void setbacks_free(struct setbacks *s);

/* Copies `why`. Of `setback`, the upstream, fault, why, pardons and may_have_felled are read. */
void setbacks_add(struct setbacks *s, struct setback setback, uint64_t retry_after_ms);

/* Whether the call may go to `u` now. */
bool setbacks_allow(const struct setbacks *s, const struct upstream *u);

/* `by` has answered, which counts against those that did not. */
void setbacks_resolve(const struct setbacks *s, const struct upstream *by);

struct next_step {
    enum { STEP_SEND, STEP_WAIT, STEP_GIVE_UP } kind;
    enum fault fault; /* These two are for giving up. */
    struct error why;
};

/* May have an upstream probed. */
void setbacks_decide(struct setbacks *s, struct pool *pool, struct next_step *next);
