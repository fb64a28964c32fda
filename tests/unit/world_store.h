/* A model of what the Redis scripts keep, for simulating the scheduler. The scripts themselves are
 * tested against real Redis by the system tests. */
#pragma once

#include "broker/scheduler.h"

enum { STORE_MAX_TASKS = 4096, STORE_MAX_ATTEMPTS = 4 };

struct store {
    const struct settings *settings;
    struct run_position at;
    bool complete;
    struct stored_task {
        enum { UNUSED, OPEN, QUEUED, ENDED } state;
        struct task_info info;
    } tasks[STORE_MAX_TASKS]; /* By seq. */
    struct ledger_entry ledger[STORE_MAX_TASKS];
    size_t ledger_length;
};

void store_init(struct store *store, const struct settings *settings);
void store_admit(struct store *store, uint64_t seq, const struct task_info *info, uint64_t earlier);

/* Ends a task without a group, if it is still open. */
void store_give_up(struct store *store, uint64_t seq, enum ending ending);

/* Returns false when the group has to wait. */
bool store_commit(struct store *store, uint64_t seq);

void store_rewind(struct store *store, int64_t step);

int64_t store_full_step(const struct store *store);
int64_t store_open_count(const struct store *store, enum source_kind kind);
