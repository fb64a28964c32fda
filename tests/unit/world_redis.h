/* The simulated world's run, kept by the real scripts in a Redis that the test starts. Each call
 * waits for its answer, so a seed always gives the same schedule. */
#pragma once

#include "broker/scheduler.h"
#include "proto/store/state.h"

enum { MAX_TASKS = 4096, MAX_ADMITTED = 16 };

/* A cmocka group's set-up and teardown. */
int db_start(void **state);
int db_stop(void **state);

/* Replaces the run. The other calls are about this one, so `settings` must last. */
void db_create(struct settings *settings);

struct admissions {
    struct run_position after;
    size_t count;
    struct admission {
        uint64_t seq, earlier;
        struct task_info info;
    } tasks[MAX_ADMITTED];
};

/* As the broker. */
struct scheduler *db_claim(struct balancer *balancer, const struct scheduler_effects *effects,
                           uint64_t now_ms);
void db_poll(int64_t max_entries); /* The scheduler gets the rest later. */
void db_admit(const struct admissions *admissions);
void db_withdraw(uint64_t seq, enum ending ending);
void db_close(void);

/* As a worker. Returns false when the group has to wait. */
bool db_commit(uint64_t seq, const struct task_info *task, enum ending ending);

/* As the trainer. */
void db_announce(int64_t version);
void db_rewind(int64_t step);

struct run_header db_header(void);
const struct run_state *db_state(void); /* Valid until the next call. */

/* Without their strings. */
struct entries {
    struct ledger_entry items[MAX_TASKS];
    size_t count;
};

/* What Redis holds in the end. */
struct remains {
    const struct settings *settings;
    struct run_state state;
    struct entries ledger;
    int64_t group_seqs[MAX_TASKS];
    size_t group_count;
};

/* Valid until the next db_create. */
const struct remains *db_remains(void);
