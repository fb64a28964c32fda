/* Serves a run while it is held: carries out what the scheduler decides, and feeds it the ledger
 * and the policy. When the hold is lost, it forgets the run until it is loaded again.
 *
 * A task that the scheduler admits is queued with the owner, which records a batch in Redis. When
 * Redis has answered, the task goes to its worker. Its ledger entry comes back in the answer to one
 * of the owner's polls; the watch only says when to poll. */
#pragma once

#include "broker/balance/discovery.h"
#include "broker/balance/load_reader.h"
#include "broker/monitor/monitor.h"
#include "broker/process/series_keeper.h"
#include "broker/progress.h"
#include "broker/worker_pool.h"
#include "proto/store/owner.h"
#include "proto/store/upkeep.h"
#include "proto/store/watch.h"

struct dispatcher_options {
    const struct settings *settings;
    struct redis *redis;
    const char *redis_url;
    struct worker_pool_options pool; /* The dispatcher adds the welcome. */
    const char *const *headers;      /* These three are as in broker.h. */
    bool stay, quiet_address;
};

/* Read-only outside dispatcher.c, but for `monitor`. */
struct dispatcher {
    struct dispatcher_options options;
    struct monitor *monitor; /* Is shown each ledger entry. May be NULL. */
    struct owner owner;
    struct watch *watch; /* These two are NULL until the run is first held. */
    struct upkeep *upkeep;
    enum {
        DISPATCHER_UNCLAIMED,
        DISPATCHER_LOADED, /* The scheduler is built, but the policy is not known yet. */
        DISPATCHER_SERVING,
        DISPATCHER_ENDED,
    } phase;
    struct error failure; /* The run's, if it ended in one. */
    struct scheduler *scheduler;
    struct curriculum curriculum;
    struct worker_pool *pool;
    struct balancer balancer;
    struct load_reader *load_reader; /* These two only while it serves the run. */
    struct discovery *discovery;
    struct progress progress;
    struct series_keeper series;
    struct scheduler_view view; /* The latest. */
    bool standing_by, was_loaded, polling, poll_again, trainer_is_mute;
    uint64_t next_poll_ms, next_beat_ms, next_return_log_ms, ended_ms;
};

void dispatcher_open(struct dispatcher *d, const struct dispatcher_options *options);

/* Releases the run, and runs the loop until Redis has answered. dispatcher_state still works,
 * until dispatcher_free. */
void dispatcher_close(struct dispatcher *d);
void dispatcher_free(struct dispatcher *d);

/* Begins to serve a run that `d->owner` has just won, and takes its scores. Fails if the socket
 * cannot be opened. */
bool dispatcher_load(struct dispatcher *d, struct run_state *state, struct error *err);

/* Closes the socket, so that workers find the broker that holds the run. */
void dispatcher_stand_by(struct dispatcher *d);

/* Returns false once the run has ended and the workers have had time to hear of it. */
bool dispatcher_tick(struct dispatcher *d, uint64_t now_ms);

/* A broker that is about to stop calls the first once, and the second in place of each tick. It
 * returns true once the series are up to date. */
void dispatcher_begin_settling(struct dispatcher *d);
bool dispatcher_settle(struct dispatcher *d, uint64_t now_ms);

struct broker_state dispatcher_state(const struct dispatcher *d);
