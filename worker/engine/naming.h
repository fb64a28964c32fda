/* The name by which each replica is asked for the model. No I/O.
 *
 * A model that is announced under another name than the run's may be a LoRA adapter. vLLM takes its
 * bare name. SGLang answers that from its base model, without a word, and wants "BASE:NAME". So
 * each replica is first sent the bare name, and then the full one if it answers like SGLang. */
#pragma once

#include "worker/engine/pool.h"
#include "worker/model/request.h"

struct naming {
    const char *model;      /* Borrowed. */
    const char *base_model; /* If set, any other may be an adapter. Borrowed. */

    /* Private. */
    const struct pool *pool;
    struct replica_naming *each; /* By place in the pool. */
    bool has_shown_adapters, has_warned;
};

/* `pool` is borrowed, and every `u` below is in it. */
void naming_init(struct naming *n, const struct pool *pool);
void naming_free(struct naming *n);

/* `u` is new to the pool. */
void naming_forget(struct naming *n, const struct upstream *u);

/* Another server may be in its place now. */
void naming_note_outage(struct naming *n, const struct upstream *u);

/* The model has a new name, which may be an adapter's even if the last was not. */
void naming_note_renaming(struct naming *n);

/* Sets the model's name, which lasts until the next call for `u`. */
void naming_fit_closing(struct naming *n, const struct upstream *u,
                        struct request_closing *closing);

/* Whether its name for the model may be an adapter's, alone. */
bool naming_is_bare(const struct naming *n, const struct upstream *u);

/* Whether its earlier replies show that it takes a bare name for the model that is meant. */
bool naming_is_bare_proven(const struct naming *n, const struct upstream *u);

/* It has answered a bare name. Returns false if the reply may be the base model's, and the request
 * is to be written again. */
bool naming_accept_bare(struct naming *n, const struct upstream *u, bool is_sglangs);

/* It has answered a full name. */
void naming_note_adapter(struct naming *n, const struct upstream *u);

/* For a fault of a request with the full name. Returns FAULT_OUTDATED if that is to be written
 * again, FAULT_NOT_FOUND if the replica lacks the adapter, and otherwise `fault`. */
enum fault naming_judge_refusal(struct naming *n, const struct upstream *u, enum fault fault,
                                const char *message);
