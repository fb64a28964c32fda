/* How a worker ends a task. Sending a commit again is harmless, as the task has ended by then. */
#pragma once

#include "base/net/redis.h"
#include "proto/store/ledger.h"

struct commit {
    const char *run_id; /* Keeps it out of any later run of the same name. */
    bool is_spread;     /* As the run is. */
    uint64_t seq;
    uint32_t source, example;
    enum ending ending;
    int64_t version;    /* Live at the group's first request. It replaces that of the admission. */
    const char *reason; /* May be NULL. */
    struct span rewards;
    struct span stops;   /* The names of its rollouts' stops, with spaces between. */
    struct span figures; /* From figures_pack. */
    struct buf group;    /* The record of a delivery, or the transcripts of any other group. */
    struct counter {
        const char *name;
        double amount;
    } counters[8]; /* Added to the run's totals. Ends at a NULL name. */
};

/* A commit that borrows nothing, ready to be sent any number of times. */
struct packed_commit {
    struct buf group;
    /* Private. The script's arguments are these, with the group before `after`. */
    struct resp_command task, before, after;
    int64_t version;
    /* Only for a record that is stored apart. */
    char record_field[96];
    size_t shard;
    bool is_stored, is_unstorable, may_be_published;
};

/* Readies a client that has connected for the run's commits. Only records that are stored apart
 * wait for the run's confirmations: a commit that is lost before the broker sees it is served
 * again. */
void commit_prepare(struct redis *redis, const struct settings *s);

/* Takes `commit->group`. */
struct packed_commit commit_pack(struct commit *commit);
void packed_commit_free(struct packed_commit *packed);

/* Drops its group, and makes it end the task as an error. */
void packed_commit_fail(struct packed_commit *packed, const char *reason);

enum commit_answer {
    COMMIT_UNANSWERED, /* The connection was lost, or Redis refused. */
    COMMIT_ENDED,
    COMMIT_GONE,  /* The task had ended before. */
    COMMIT_WAIT,  /* Its step has no room yet, or Redis is not ready for it. */
    COMMIT_READY, /* Send it again, with its group. */
};

/* `refusal` is Redis's words if it refused, otherwise NULL. */
typedef void (*commit_answer_fn)(void *arg, enum commit_answer answer, const char *refusal);

/* The client must be ready, and `run` and `packed` must last until the answer. Without its group, a
 * delivery may only ask whether it would go through. */
void commit_send(struct redis *redis, const char *run, struct packed_commit *packed,
                 bool with_group, commit_answer_fn on_answer, void *arg);

/* Why its record could not be stored, if the last try failed for want of a node. Otherwise NULL. */
const struct error *commit_problem(struct redis *redis, const char *run,
                                   const struct packed_commit *packed);
