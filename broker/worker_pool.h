/* The broker's side of the conversation in proto/wire.h: its socket, and the workers on it. */
#pragma once

#include "base/net/curve.h"
#include "broker/scheduler.h"

enum { CREW_MAX_WORKERS = 65536 };

struct crew;

struct crew_options {
    const char *address;
    const struct curve_keys *keys; /* May be NULL. */
    struct wire_message welcome;   /* Its strings are borrowed. */
    void (*on_news)(void *arg);    /* There may be credit, or new ledger entries. */
    void *arg;
};

struct crew *crew_open(const struct crew_options *options, struct error *err);
void crew_free(struct crew *crew);

const char *crew_address(const struct crew *crew);

/* The command that starts a worker for this broker, with capitals for what the user must fill in.
 */
const char *crew_join_command(const struct crew *crew);

/* Forgets every worker, and asks them to introduce themselves to `scheduler`. With NULL, nobody
 * is served. */
void crew_attach(struct crew *crew, struct scheduler *scheduler);

/* Tells every worker, if it is news. */
void crew_set_policy(struct crew *crew, int64_t generation, int64_t version, struct span model);

void crew_beat(struct crew *crew);
void crew_send(struct crew *crew, struct member *worker, const struct wire_message *message);

/* For the scheduler's `dismiss`. */
void crew_forget(struct crew *crew, struct member *worker);

/* From now until the next crew_attach, everyone is told that the run is over. */
void crew_end(struct crew *crew, bool failed, const char *reason);

/* Workers that have not left. */
size_t crew_size(const struct crew *crew);

/* Calls back for each worker, with the latest report that it sent. */
void crew_visit(const struct crew *crew,
                void (*visit)(void *arg, const struct member *worker, struct span report),
                void *arg);

/* Messages that were dropped as unreadable. */
uint64_t crew_malformed(const struct crew *crew);
