/* Tasks and their outcomes, in the form that the scripts store them. */
#pragma once

#include "base/net/resp.h"
#include "proto/settings.h"

/* Only ledger.c and common.lua know its stored form. */
struct task_info {
    uint32_t source;
    uint32_t example;
    int64_t step;      /* Of an evaluation round; 0 for training. */
    int64_t version;   /* Announced when the task was admitted. */
    uint32_t attempts; /* Earlier tasks for this example that ended in an error or a crash. */
    uint32_t crashes;
    bool held; /* It expired before, so a step keeps a place for it. */
};

void task_info_add(struct resp_command *command, const struct task_info *info);
bool task_info_parse(struct task_info *info, const char *text);

/* What the ledger records. */
enum outcome {
    OUTCOME_DELIVERED,
    OUTCOME_FILTERED,
    OUTCOME_EXPIRED,
    OUTCOME_FAILED,
    OUTCOME_SURPLUS,
    OUTCOME_CANCELLED,
    OUTCOMES,
};

extern const char *const OUTCOME_NAMES[OUTCOMES];

/* What a worker or the broker asks for. The first six are the outcomes. The rest also give the
 * cause, which is what programs go by; a reason is for people. */
enum ending {
    ENDING_DELIVERED,
    ENDING_FILTERED,
    ENDING_EXPIRED,
    ENDING_FAILED,
    ENDING_SURPLUS,
    ENDING_CANCELLED,
    /* These two use up an attempt, and are `cancelled` until none is left, then `failed`. */
    ENDING_ERROR,
    ENDING_CRASH,
    ENDING_TOO_LONG, /* Failed: its first prompt does not fit the model's context. */
    /* Filtered. */
    ENDING_ALL_RIGHT,
    ENDING_ALL_WRONG,
    ENDING_ALL_UNPARSABLE,
    ENDING_ALL_ALIKE, /* Partly right. */
    ENDINGS,
};

const char *ending_name(enum ending ending);

/* How the reason begins, from ENDING_TOO_LONG on. NULL for the others. */
const char *ending_words(enum ending ending);

/* The strings are borrowed from the reply. */
struct ledger_entry {
    const char *id;
    /* A marker has `generation`, `kept`, and for an amendment `reason`, which has a change on each
     * line. */
    enum { MARKER_NONE, MARKER_REWIND, MARKER_AMEND } marker;
    int64_t kept[SOURCE_KINDS]; /* By kind: the groups of later steps were discarded. */
    int64_t generation;
    uint64_t seq;
    enum outcome outcome;
    enum ending ending; /* The cause if there is one, or else the outcome again. */
    uint32_t source;
    uint32_t example;
    int64_t version;
    int64_t step, index; /* -1 when there is none. */
    const char *rewards; /* A JSON list. */
    const char *reason;
    bool again; /* The example was queued again, as `next`. */
    struct task_info next;
};

/* Reads one element of an XRANGE reply. */
bool ledger_entry_parse(struct ledger_entry *entry, const redisReply *reply);

static inline bool ledger_entry_is_scored(const struct ledger_entry *entry)
{
    return !entry->marker &&
           (entry->outcome == OUTCOME_DELIVERED || entry->outcome == OUTCOME_FILTERED);
}

/* Whether the task ended in an error or a crash, which the example is charged with. */
bool ledger_entry_used_attempt(const struct ledger_entry *entry);

/* Takes the next number from `*rewards`, which starts as a JSON list of them. */
bool ledger_next_reward(const char **rewards, double *reward);

/* Adds such a list to `*sum`, and returns its length. */
size_t ledger_sum_rewards(const char *rewards, double *sum);
