/* Whether one upstream gets work. It does no I/O and reads no clock.
 *
 *   WELL --failures--> SUSPECT --failed probes--> ASIDE --a good probe--> WELL
 *   WELL --a peer does what it could not--> ASIDE --a rest, a good probe--> ON_TRIAL --> WELL
 *
 * The second way is for faults that a probe cannot show. */
#pragma once

#include "proto/fault.h"

enum health_state {
    HEALTH_WELL,
    HEALTH_SUSPECT,  /* It gets no new work until a probe or an answer clears it. */
    HEALTH_ASIDE,    /* It is probed until it is well. */
    HEALTH_ON_TRIAL, /* It gets one group, and any fault sets it aside again. */
};

/* Starts as {0}. */
struct health {
    enum health_state state;
    enum fault cause; /* Of any state but the first. */
    bool needs_trial;
    uint64_t since_ms; /* In this state. */
    uint64_t probe_ms; /* When a suspect, or one that is aside, is to be probed. */
    uint64_t pardons;  /* Rises whenever its failures so far are shown not to be the requests'. */
    unsigned failures; /* Of requests, in a row. */

    /* Private. */
    unsigned times_outdone, failed_probes; /* In a row. */
    unsigned relapses;
    uint64_t rest_ms; /* Before any doubling. */
};

struct health_event {
    enum {
        HEALTH_ANSWERED, /* A real request. */
        HEALTH_FAILED,
        HEALTH_DOUBTED, /* A request is about to be blamed, if the upstream is well. */
        HEALTH_OUTDONE, /* A peer did what it had failed at. */
        HEALTH_PROBED,  /* The fault is FAULT_NONE for a good probe. */
        HEALTH_RENAMED, /* The model has a new name. */
        HEALTH_UPDATED, /* New weights are live, so a pause for them is over. */
        HEALTH_TICK,
    } kind;
    enum fault fault;
    uint64_t retry_after_ms;
    uint64_t reply_ms; /* For FAULT_CUT: how long its replies take. */
    bool is_starved;   /* For a tick: it has no work, and none will come while it is out. */
};

void health_advance(struct health *h, struct health_event event, uint64_t now_ms);

static inline bool health_is_out(const struct health *h)
{
    return h->state == HEALTH_ASIDE || h->state == HEALTH_ON_TRIAL;
}
