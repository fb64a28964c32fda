/* Commits the endings of tasks to Redis, and holds them until Redis has taken them.
 *
 * A commit whose reply was lost is simply sent again: the script ignores a task that has ended. */
#pragma once

#include "proto/store/commit.h"

struct outbox;
struct pending_commit;

/* The task has ended in Redis, by this commit or before it. The pending commit is gone. It must
 * not free the outbox. */
typedef void (*commit_done_fn)(void *arg);

struct outbox *outbox_new(struct redis *redis, const char *run);

/* Free the Redis client first. */
void outbox_free(struct outbox *outbox);

struct pending_commit *outbox_add_take(struct outbox *outbox, struct commit *commit,
                                       commit_done_fn on_done, void *arg);

/* Gives up on a commit, with no callback. */
void outbox_forget(struct pending_commit *pending);

/* Sends what is held now, rather than at the next retry. */
void outbox_retry(struct outbox *outbox);

size_t outbox_bytes(const struct outbox *outbox);

/* Redis's words if it is refusing commits, otherwise NULL. */
const char *outbox_refusal(const struct outbox *outbox);

/* Why Redis, or every node of a cluster that has been tried, is out of reach. Clear if it is not.
 */
const struct error *outbox_problem(const struct outbox *outbox);
