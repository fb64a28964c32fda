/* One conversation between a model and an environment.
 *
 * A rollout does no I/O and reads no clock. `need` says what it is waiting for; the caller makes
 * that request and hands in the answer. A refused answer changes nothing, so the same request can
 * be made again. */
#pragma once

#include "envs/env.h"
#include "worker/model/request.h"
#include "worker/model/segments.h"

/* Further calls in one reply get an error instead of being run. */
enum { ROLLOUT_MAX_CALLS_PER_TURN = 32 };

/* What the rollouts of one group share. Borrowed by them. */
struct job {
    struct env *env;
    json_t *example;
    const json_t *sampling;          /* May be NULL. */
    const json_t *truncation_reward; /* A number, or NULL. */
    unsigned max_turns;
    bool tokens;
};

enum need {
    NEED_MODEL,    /* POST rollout_body to /v1/chat/completions. */
    NEED_TEMPLATE, /* To /apply-template; llama.cpp gives prompt ids in two more steps. */
    NEED_TOKENIZE, /* To /tokenize. */
    NEED_REMOTE,   /* Make `exchange.request`. */
    NEED_NOTHING,  /* Scored. */
    NEED_TO_FAIL,  /* The environment failed, and there is no reward. */
};

struct rollout {
    enum need need;
    struct rollout_record record;
    struct score score;
    struct env_exchange exchange;

    /* Private. */
    const struct job *job;
    struct span opening;
    struct request request;
    struct reply reply; /* Held while its prompt ids are fetched. */
    struct buf tokenize_body;
    unsigned turns;
    size_t caller;    /* The message whose tool calls are being answered. */
    size_t next_call; /* Among those. */
    bool scoring;
};

/* `opening` comes from request_write_opening, and is borrowed. */
void rollout_start(struct rollout *r, const struct job *job, struct span opening);

/* Accepts one that is all zeros. */
void rollout_free(struct rollout *r);

/* For the three needs that the inference server meets. Valid until the next call. */
struct span rollout_body(struct rollout *r, const char *model, const char *cache_salt);

enum uptake {
    UPTAKE_TAKEN,
    UPTAKE_GARBLED, /* Not the reply that was asked for, or an aborted one. */
    UPTAKE_NO_TOKENS,
    UPTAKE_BAD_TOKENS,
};

/* Each of these sets `why` when it refuses the answer, or leaves the need at NEED_TO_FAIL. */

/* The padded body of the inference server's successful reply. */
enum uptake rollout_take_answer(struct rollout *r, struct span body, struct error *why);

/* The conversation outgrew the context. Returns false, and does nothing, on the first turn. */
bool rollout_take_overflow(struct rollout *r, struct error *why);

void rollout_take_remote(struct rollout *r, const struct http_reply *reply, struct error *why);
