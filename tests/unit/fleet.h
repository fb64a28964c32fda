/* A real engine on a fake clock and network, with replicas and a service that a test can make
 * sick. There is one at a time. */
#pragma once

#include "envs/env_type.h"
#include "worker/engine/engine.h"

enum { FLEET_MAX_REPLICAS = 8, FLEET_GROUP_SIZE = 4, FLEET_PROMPT_TOKENS = 10 };

/* A test may change any of this at any time. */
struct server {
    uint64_t token_ms, listing_ms;
    unsigned slots; /* Further requests queue. 0 for any number. */
    bool is_down, is_frozen;
    long status;      /* If set, chat requests get it at once, with `body`. */
    const char *body; /* A service answers with it too. */
    const char *only; /* If set, `status` is for requests that hold this text. */
    uint64_t context; /* 0 for no limit. */
    bool lists_context;
    bool is_sglang;
    bool omits_tokens; /* Otherwise a reply has the ids and logprob of one token. */

    unsigned requests, abandoned; /* Without probes and listings. */
    unsigned probes;
};

extern struct fleet {
    struct server replicas[FLEET_MAX_REPLICAS], service;
    uint64_t min_tokens, max_tokens; /* Of a reply. */
    uint64_t long_tokens, long_odds; /* One reply in `long_odds`, if that is set, is this long. */
    struct inference inference;
    struct job job;
    struct engine *engine;
    uint64_t now_ms;
    struct buf last_request; /* To a replica. */

    unsigned outcomes[GROUP_FATAL + 1];
    unsigned truncated; /* Rollouts of scored groups. */
    double reward;      /* Their sum. */
    uint64_t output_tokens;
    int64_t last_version; /* Of the last rollout that was scored. */
    struct error reason;  /* Of the last group that was not scored. */
    unsigned times_set_aside;
} fleet;

extern const struct service FLEET_SERVICE;

void fleet_start(size_t replicas, const struct episode_type *episode);
int fleet_stop(void **state);

/* Fixes the replies' lengths and the engine's own random choices. */
void fleet_seed(uint64_t seed);

struct group *fleet_start_group(void);
void fleet_cancel_newest(void);
size_t fleet_running(void);

/* Whether a worker would offer credit. */
bool fleet_is_ready(void);

void fleet_pass(uint64_t ms);

/* Runs `count` groups, `width` at a time, and returns how long that took. It fails the test after
 * a day. */
uint64_t fleet_run(unsigned count, unsigned width);

/* The name of the fault for which it is set aside, or "". */
const char *fleet_cause(size_t replica);
