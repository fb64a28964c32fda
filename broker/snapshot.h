/* Reads what the broker script's `claim` returns. */
#pragma once

#include "broker/scheduler.h"

struct snapshot {
    uint64_t session; /* A hash of the run's identity and settings; never 0. */
    int64_t generation;
    int64_t version;
    int64_t restart_step;
    uint64_t next_seq;
    int64_t ledger_length;
    char ledger_id[48];  /* Of the newest entry. */
    bool ledger_id_lost; /* Redis was asked for that entry later, and did not have it. */
};

struct snapshot snapshot_read(const redisReply *claim);

/* A lower bound on the writes that `remembered` had and `found` lacks. */
int64_t snapshot_shortfall(const struct snapshot *found, const struct snapshot *remembered);

/* A scheduler that stands where the run does. */
struct scheduler *snapshot_restore(const redisReply *claim, const struct settings *settings,
                                   const struct scheduler_effects *effects, uint64_t now_ms);
