/* One request that some upstream of a pool must answer.
 *
 * After a fault it goes at once to a peer that has not tried, and otherwise pauses. It ends without
 * an answer only when the peers that are in use agree, and a probe has shown the last to be well.
 * What went wrong on an upstream that is then set aside is not held against it. */
#pragma once

#include "worker/engine/pool.h"

/* Keeps a group's calls on one upstream, for its prefix cache. Starts as {.weight = ...}. */
struct placement {
    struct upstream *upstream;
    size_t weight;
    void (*on_move)(struct placement *p); /* When a call has moved it. May be NULL. */
    bool was_assigned;                    /* By whoever knows what each upstream can take. */
};

/* `to` may be NULL. */
void placement_move(struct placement *p, struct upstream *to);

struct call;

struct call_type {
    /* The body must last until the reply. */
    void (*write)(struct call *call, struct upstream *u, struct http_request *out);

    /* Keeps what `end` needs. It must start and cancel nothing. */
    struct verdict (*judge)(struct call *call, struct upstream *u, const struct http_reply *reply,
                            struct error *why);

    /* Judges again the padded body of a reply that was FAULT_CUT, which stands after all. Returns
     * whether it has a follow-up. */
    bool (*accept_cut)(struct call *call, struct span body);

    /* Called once, later, unless the call is cancelled. `fault` is FAULT_NONE for an answer.
     * `is_fatal` means that no call can succeed until someone acts. */
    void (*end)(struct call *call, enum fault fault, bool is_fatal, const char *why);
};

/* The caller sets the first part, with the rest zero, and owns the memory. */
struct call {
    const struct call_type *type;
    struct pool *pool;
    struct placement *placement; /* May be NULL. */
    uint64_t *retries;
    bool is_expendable; /* It ends at its first fault, and waits out no outage. */

    struct list link;
    struct upstream *upstream; /* These three are for while it is under way. */
    struct http_request request;
    uint64_t sent_ms;

    /* Private. */
    struct http_transfer *transfer;
    uint64_t serial, pardons;
    uint64_t stays_until_ms; /* With its placement, although that is unavailable. */
    bool is_open;
    bool is_displaced;  /* It is not where its placement is. */
    bool found_failing; /* Its upstream's last request had failed, when it was sent. */
    struct setbacks *setbacks;
};

void call_start(struct call *call);

/* Harmless for one that has ended, or is all zeros. */
void call_cancel(struct call *call);

/* Resumes the calls that were waiting, and moves those that are stranded. */
void calls_tick(struct pool *pool);

/* NULL if it has none under way. */
struct call *upstream_oldest_call(const struct upstream *u);
