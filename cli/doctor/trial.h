/* One chat request, made as a run would make it, but once and without retries. */
#pragma once

#include "cli/target/target.h"
#include "worker/model/bridge.h"
#include "worker/model/request.h"
#include "worker/model/turn.h"

struct trial {
    struct request request;
    struct turn turn;
    enum fault fault;
    bool prompt_ids_fetched, took_ids;
    struct error why; /* Of the last failure. */

    /* Private. */
    const struct target *target;
    const json_t *tools;
    struct request_closing closing;
};

struct trial_options {
    const char *question;
    const json_t *tools; /* May be NULL. */
    int max_tokens;
    bool tokens;
};

void trial_start(struct trial *t, const struct target *target, const struct trial_options *options);
void trial_free(struct trial *t);

/* Sends the conversation so far, and replaces `turn`. Blocks, as do the next two. */
bool trial_ask(struct trial *t);

/* The same, with the prompt as ids if the server can make them. Takes `news`. */
bool trial_ask_with_ids(struct trial *t, struct bridge_ends ends, json_t *news);

/* Whether the reply has sound prompt ids, after fetching them if the server needs that. */
bool trial_get_prompt_ids(struct trial *t);
