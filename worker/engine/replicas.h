/* The pool of inference servers: how they are reached and probed, and what their replies mean. */
#pragma once

#include "proto/settings.h"
#include "worker/engine/naming.h"
#include "worker/model/turn_state.h"

struct replicas {
    struct pool pool;
    const struct inference *inference;
    const char *const *headers;
    struct naming naming;
    struct weights weights; /* That replies must come from. */
    size_t highest_number;

    /* Private. */
    struct replica_traits *each;
    struct upstream *numbered[WIRE_MAX_REPLICAS];
};

/* The pointers are borrowed. */
void replicas_init(struct replicas *r, const struct inference *inference,
                   const char *const *headers, const struct pool_options *options);
void replicas_free(struct replicas *r);

/* From the list that WIRE_REPLICAS carries. One that names no replica removes none. */
void replicas_set_list(struct replicas *r, const json_t *list);

/* As in wire.h. The first gives NULL for a number that is not in use, and the second 0 for a `u`
 * that is NULL or has left. */
struct upstream *replicas_find(const struct replicas *r, size_t number);
size_t replica_number(const struct upstream *u);

/* What it has answered and throttled since the last call. */
struct wire_replies replica_take_replies(struct upstream *u);

/* Where a group should start that was sent to `number`. May be NULL. */
struct upstream *replicas_choose(const struct replicas *r, size_t number);

/* If the name is new, those that did not know the last one are probed at once. */
void replicas_set_model(struct replicas *r, const char *model, bool is_new);

/* Those that may have paused for it are probed at once. */
void replicas_note_new_version(struct replicas *r);

/* Sets the model's name, and whatever else `u` has shown that it wants otherwise than `closing` has
 * it. The name lasts until the next call for `u`. */
void replica_fit_closing(struct upstream *u, struct request_closing *closing);

/* It has answered from these weights. */
void replica_note_weights(struct upstream *u, const struct weights *weights);

/* Whether its earlier replies show that it samples from the right model, as an error cannot. */
bool replica_is_proven(const struct upstream *u, bool for_bare_name, const struct weights *weights);

/* What it has shown. Both are false until it has been tried, and again once a lack is over, since
 * it may have been restarted with other flags. */
bool replica_has(const struct upstream *u, enum ability ability);
bool replica_lacks(const struct upstream *u, enum ability ability);
void replica_note_ability(struct upstream *u, enum ability ability);
void replica_note_lack(struct upstream *u, enum ability ability, uint64_t for_ms);

/* A `path` of NULL makes it a chat request. The URL lasts until the next request for `u`. */
struct http_request replica_request(struct upstream *u, const char *path, struct span body);

/* The fault in a reply's status, with its remedy. `sent` is how the request ended; its model is
 * not read. */
enum fault replica_judge(struct upstream *u, const struct http_reply *reply,
                         const struct request_closing *sent, struct error *why);
