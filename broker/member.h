/* A worker as the scheduler sees it: its credit, its load and its health. */
#pragma once

#include "base/list.h"
#include "proto/store/ledger.h"
#include "proto/wire.h"

/* The caller owns it and fills in `name`; the rest is the scheduler's. */
struct member {
    struct list link;
    char name[128];
    struct list leases;
    int64_t credit, capacity; /* As in STATUS. */
    int64_t load, held;       /* Rollouts of its tasks: those that have not ended, and all. */
    uint8_t avoids[WIRE_MAX_REPLICAS / 8]; /* A bit for each replica that it finds unwell. */
    unsigned crash_risk;                   /* The sum of task_crash_risk over its tasks. */
    uint64_t heard_ms;
    enum wire_trouble trouble;
    bool lacks_service; /* A service is why it is in trouble, or gives no credit. */
    uint64_t troubled_since_ms;
    uint64_t scouted_ms; /* When one of its tasks last went to the others, to try the service. */
    uint64_t outdone_ms; /* When they were seen to have it, in this trouble; or 0. */
    char trouble_text[WIRE_MAX_TEXT_BYTES + 1];
};

static inline struct member *member_of(struct list *node)
{
    return CONTAINER_OF(node, struct member, link);
}

void member_hear(struct member *worker, const struct wire_message *status, uint64_t now_ms);

/* When a worker is lost, nobody knows which of its examples killed it. Those lost twice or more
 * weigh more and more, and a worker bears only so much, so that the guilty one runs out of
 * attempts alone. */
unsigned task_crash_risk(const struct task_info *task);

/* `replica` may be 0. */
bool member_can_use(const struct member *worker, size_t replica);

/* Among those that can use `replica` and have room for `task`, the one with the largest share of
 * its capacity free, or NULL. */
struct member *members_pick(const struct list *members, const struct task_info *task,
                            int64_t rollouts, size_t replica);

/* If every member is in trouble, the one whose trouble is newest; otherwise NULL. */
const struct member *members_shared_trouble(const struct list *members);
