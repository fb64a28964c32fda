/* Decides what to admit, who runs it and where, and when to take it back.
 *
 * It does no I/O and reads no clock. The ledger is its only source of truth about outcomes: a
 * task stays open here, whatever was asked of Redis, until its ledger entry is handed in. A task
 * is given to one worker, once. An example that needs another try gets a new task. */
#pragma once

#include "base/seq_map.h"
#include "broker/pacing.h"
#include "broker/place.h"

/* None of these may call the scheduler. */
struct scheduler_effects {
    /* Record it in Redis, and only then send it to the worker that scheduler_place names. `earlier`
     * is the seq whose example it serves again, or 0. */
    void (*admit)(void *arg, uint64_t seq, const struct task_info *task, uint64_t earlier);
    /* End it in Redis, which fences off a late result. */
    void (*withdraw)(void *arg, uint64_t seq, enum ending ending, const char *reason);
    /* Tell the worker to stop. */
    void (*cancel)(void *arg, struct member *worker, uint64_t seq);
    /* The scheduler is done with `worker`. `lost` says that it fell silent. */
    void (*dismiss)(void *arg, struct member *worker, bool lost);
    void (*close)(void *arg, const char *failure); /* NULL when the run is complete. */
    void *arg;
};

struct scheduler;

/* `balancer` is borrowed. */
struct scheduler *scheduler_new(const struct settings *settings, struct balancer *balancer,
                                const struct run_position *start,
                                const struct scheduler_effects *effects, uint64_t now_ms);

/* Leaves the members alone. */
void scheduler_free(struct scheduler *s);

/* What an earlier broker left. Workers have one lease's time to claim the open tasks. */
void scheduler_restore_open(struct scheduler *s, uint64_t seq, const struct task_info *task);
void scheduler_restore_queued(struct scheduler *s, uint64_t seq, const struct task_info *task);

/* `held` lists the tasks that the worker has, as in HELLO. A member of the same name is replaced.
 */
void scheduler_join(struct scheduler *s, struct member *worker, struct span held, uint64_t now_ms);
void scheduler_leave(struct scheduler *s, struct member *worker);
void scheduler_hear(struct scheduler *s, struct member *worker, const struct wire_message *status,
                    uint64_t now_ms);

void scheduler_take_entry(struct scheduler *s, const struct ledger_entry *entry);
void scheduler_set_version(struct scheduler *s, int64_t version);
void scheduler_fail(struct scheduler *s, const char *reason);

/* Enforces leases and time limits. Call it several times a lease. */
void scheduler_tick(struct scheduler *s, uint64_t now_ms);

/* Admits what credit, the replicas and pacing allow, up to `limit` tasks, or closes a run that is
 * complete. */
void scheduler_dispatch(struct scheduler *s, size_t limit);

/* Where an open task was placed, with its details in `*task`. It has no worker once it has been
 * withdrawn. */
struct place scheduler_place(const struct scheduler *s, uint64_t seq, struct task_info *task);

const struct run_position *scheduler_position(const struct scheduler *s);

enum wait {
    WAIT_NOTHING,
    WAIT_TRAINER,
    WAIT_WORKERS,
    WAIT_INFERENCE,
    WAIT_SERVICE,
    WAIT_REDIS,
};

struct scheduler_view {
    int64_t delivered, version;
    size_t workers;
    int64_t running_rollouts;
    int64_t ready_rollouts;  /* That pacing allows beyond those. */
    int64_t demand_rollouts; /* That have not ended, or are ready and would fit the replicas. */
    enum bottleneck bottleneck;
    struct task_info awaited; /* If `held`, the step being filled cannot end without it. */
    enum wait wait;
    const char *trouble; /* A worker's words, for the last three kinds of wait. */
};

struct scheduler_view scheduler_view(const struct scheduler *s);
