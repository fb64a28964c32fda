/* Everything about a run but the entries of its streams. */
#pragma once

#include "base/net/redis.h"
#include "proto/store/cursor.h"
#include "proto/store/ledger.h"
#include "proto/store/scores.h"

enum run_phase { RUN_ABSENT, RUN_RUNNING, RUN_COMPLETE, RUN_FAILED };

extern const char *const RUN_PHASE_NAMES[];

/* The part of the run's hash that changes as it goes. */
struct run_header {
    enum run_phase phase;
    char reason[2048]; /* Why it failed. */
    int64_t generation, delivered, restart_step, trimmed, stream_bytes, lost_writes;
    int64_t version;      /* -1 while the trainer's first announcement is awaited. */
    int64_t series_start; /* The step after which it has series. */
    int64_t amendments;
    int64_t ledger_cut, ledger_step; /* Its oldest entries that are gone, and the step they end. */
    int64_t evals_trimmed;           /* The rounds up to this step may be gone. */
    bool is_rewinding;
    /* By kind, the last step from before its latest amendment, or INT64_MIN; and that amendment's
     * number. */
    int64_t kept[SOURCE_KINDS], kept_by[SOURCE_KINDS];
    uint64_t next_seq;
};

/* Fails while a rewind is under way, when the streams still hold what it discards. */
bool run_header_is_settled(const struct run_header *header, struct error *err);

/* The numbers that `rollq status --json` and the status page share. */
json_t *run_header_json(const struct run_header *header);

/* Oldest first, which after a rewind is the order of the discarded steps. */
struct stored_tasks {
    struct stored_task {
        uint64_t seq;
        struct task_info info; /* `source` is UINT32_MAX if the task cannot be read. */
    } *items;
    size_t count;
};

/* As it was at one instant. */
struct run_state {
    struct run_header header;
    struct cursor cursor; /* A counter that was never stored is -1. */
    struct stored_tasks open, queued;
    int64_t ledger_length; /* With what has been cut. */
    struct example_scores scores;

    /* Only store_read_state fills these. */
    struct settings *settings;
    json_t *totals;    /* Numbers by name. */
    json_t *set_aside; /* What the live broker gave owner_set_aside; otherwise an empty list. */
    bool has_broker;
    char last_eval_id[48];
};

/* These two block, and fail if there is no such run. On failure there is nothing to free. */
bool store_read_header(struct redis *redis, const char *run, struct run_header *header,
                       struct error *err);
bool store_read_state(struct redis *redis, const char *run, struct run_state *state,
                      struct error *err);

void run_state_free(struct run_state *state);

/* 0 for a name that is absent. */
double run_total(const json_t *totals, const char *format, ...) PRINTF_LIKE(2);

/* These two need a ready client. They call back once, with NULL if Redis gave no answer. */
void store_fetch_header(struct redis *redis, const char *run,
                        void (*on_header)(void *arg, const struct run_header *header), void *arg);
void store_fetch_totals(struct redis *redis, const char *run,
                        void (*on_totals)(void *arg, json_t *totals), void *arg);

/* For this folder: the parts that inspect.lua and a broker's claim both return, in that order. */
enum {
    STATE_RUN,
    STATE_CURSOR,
    STATE_OPEN,
    STATE_QUEUED,
    STATE_LEDGER_ID,
    STATE_LEDGER_LENGTH,
    STATE_SCORES
};
struct run_state run_state_parse(const redisReply *parts, const struct settings *s);
struct run_header run_header_parse(const redisReply *hash);
