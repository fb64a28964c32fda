/* Makes the calls that one rollout needs, until it needs none. */
#pragma once

#include "base/metrics.h"
#include "worker/engine/call.h"
#include "worker/engine/rollout.h"
#include "worker/engine/upstreams.h"
#include "worker/model/turn.h"

struct policy {
    int64_t version;
    char *model, *cache_salt;
    uint64_t renamings;
};

/* Copies the strings, which may be NULL. */
void policy_set(struct policy *p, int64_t version, const char *model, const char *salt);

struct effort {
    uint64_t retries;
    uint64_t bad_token_replies; /* Refused for their ids or logprobs, or for having none. */
};

/* What a process has done, counted as it happens. */
struct totals {
    struct effort effort;
    struct histogram latency; /* Of answered chat requests, in seconds. */
    bool has_warned_of_segments;
};

enum group_outcome {
    GROUP_SCORED,
    GROUP_ERROR,    /* A rollout failed for good, so none of them counts. */
    GROUP_HOPELESS, /* The same, and another try would do no better. */
    GROUP_LOST,     /* Its episodes' state was lost, every time that it started again. */
    GROUP_TOO_LONG, /* The prompt alone does not fit the context. */
    GROUP_FATAL,    /* No group can succeed until someone acts. */
};

struct runner;

/* What the runners of one group share. The owner sets the first part. */
struct runner_group {
    struct upstreams *upstreams;
    const struct policy *live_policy;
    struct totals *totals;
    struct job job;
    struct buf opening;
    struct placement placement;
    /* The rollout needs its group or nothing, if `outcome` is GROUP_SCORED. */
    void (*on_rest)(struct runner *r, enum group_outcome outcome, const char *reason);

    struct policy policy; /* As it was at the first request. */
    struct effort effort;
    bool was_model_gone;
    size_t segment_bytes;
    struct request first; /* Which all its rollouts share, while it would be written the same. */
    const char *first_limit_key;
    bool first_asks_for_labels;
};

void runner_group_free(struct runner_group *g);

/* Starts as {.group = ..., .member = ...}. */
struct runner {
    struct runner_group *group;
    size_t member;
    struct rollout rollout;

    /* Private. */
    struct call call;
    struct turn turn;
    struct buf errand_body;
    bool named_bare_adapter;        /* In the last request. */
    bool lacks_token_input;         /* A replica has shown that, and was sent text. */
    struct request_closing closing; /* Of the last request. */
    uint64_t renamings;             /* When that was written. */
    uint64_t spent_ms[STAGE_COUNT]; /* On requests that were answered. */
    uint64_t stalled_ms;            /* Its upstream's, when the call was sent. */
    unsigned score_faults;          /* Replies in a row that gave no score. */
    char *failure;                  /* The environment's, until the call has ended. */
};

/* These four are for runner_turn.c. */
extern const struct call_type TURN_CALL;

static inline struct runner *runner_of(struct call *call)
{
    return CONTAINER_OF(call, struct runner, call);
}

/* How long, in all, whatever answers `request` is known to have stood still. */
uint64_t runner_stalled_ms(const struct upstream *u, const struct http_request *request);

/* How much of its stage's time the request to `u` has used. */
uint64_t runner_call_age_ms(const struct runner *r, const struct upstream *u);

/* `why` is what the rollout last set. May call `on_rest` at once. */
void runner_proceed(struct runner *r, const char *why);

/* Applies the limit on its stage's time, and so may call `on_rest`. Waiting for a turn, a retry,
 * a process to start or a frozen replica does not count, so an outage never changes a reward. */
void runner_tick(struct runner *r);

/* Cancels any call. */
void runner_halt(struct runner *r);
