/* A broker's hold on a run, and all that it does to the run in Redis.
 *
 * Every write is fenced: it has no effect once another broker has claimed the run, or the run has
 * been rewound. Then, and when Redis fails, the hold is lost and no more is heard until a new claim
 * succeeds. The owner remembers what Redis acknowledged, to notice if it forgets. */
#pragma once

#include "proto/store/series.h"
#include "proto/store/state.h"
#include "proto/store/streams.h"

enum { OWNER_ENTRIES_PER_POLL = 1024, OWNER_MAX_SET_ASIDE = 256 };

struct claim_answer {
    enum {
        CLAIM_WON,
        CLAIM_TAKEN,   /* Another broker holds the run. */
        CLAIM_AMENDED, /* The owner's settings are no longer the run's. */
        CLAIM_GONE,    /* It is missing, or another run has its name. */
    } verdict;
    /* The rest is for CLAIM_WON, and compares with when the run was last held. */
    struct run_state state; /* Its scores may be taken. */
    bool rewound;
    int64_t lost_writes; /* A lower bound. It has been added to the run's count. */
};

struct poll_answer {
    enum run_phase phase;
    const char *reason;
    int64_t version;
    struct span model;
    bool is_labelled; /* The trainer has labelled the replicas' weights with this version. */
    bool has_more;    /* The ledger may have more entries. */
    bool is_mute;     /* The trainer may announce by a plain HSET, which wakes no watch. */
    const char *news_id, *ledger_id; /* The last entries that this poll has taken in. */
};

struct owner_events {
    void (*on_lost)(void *arg); /* May also come while the run is not held. */
    void (*on_entry)(void *arg, const struct ledger_entry *entry);
    void (*on_polled)(void *arg, const struct poll_answer *answer); /* After its entries. */
    void (*on_admitted)(void *arg, uint64_t seq);
    void *arg;
};

/* Read-only outside owner.c. */
struct owner {
    struct redis *redis;
    const struct settings *settings;
    bool held;
    uint64_t session; /* A hash of the run's identity and settings; 0 until it is first held. */
    int64_t generation;
    struct run_header claimed; /* As the run stood then. */
    struct ledger_reader ledger;
    struct error trouble; /* What is wrong with Redis, if anything. */
    uint64_t heard_ms;    /* When it last answered. */
    /* The latest, and how long they have recurred. Each new claim may succeed in between. */
    struct error refusal;
    uint64_t refusing_ms;

    /* Private. */
    struct owner_events events;
    void (*on_claimed)(void *arg, struct claim_answer *answer);
    void *claim_arg;
    char token[17];
    size_t calls_pending;
    bool quiet, closing, claimed_before, last_entry_lost;
    int64_t version;
    struct series_call {
        int64_t full_step;
        struct series_rows *rows;
        bool has_more;
        void (*on_done)(void *arg, bool has_more);
        void *arg;
    } series;
    uint64_t refused_ms, renewed_ms;
    uint64_t next_seq;
    struct resp_command admissions;
    json_t *set_aside;
};

/* `redis` is from store_connect. The owner watches it until owner_close. */
void owner_open(struct owner *o, struct redis *redis, const struct settings *settings,
                const struct owner_events *events);

/* Releases the run, and runs the loop until no reply is pending. No event comes meanwhile. */
void owner_close(struct owner *o);

/* Returns false, having done nothing, unless Redis is ready and has answered every earlier call:
 * so no reply is ever stale. `on_claimed` is not called if Redis fails, or a rewind has to be
 * finished first. An owner's first claim reopens a run that has ended. */
bool owner_claim(struct owner *o, void (*on_claimed)(void *arg, struct claim_answer *answer),
                 void *arg);

/* The rest need the run to be held. */

/* Reads the policy and the ledger. A standby takes over when half a lease passes without a poll. */
void owner_poll(struct owner *o);

/* The first queues a task, and the second records all that are queued, if any. `earlier` is the seq
 * whose example the task serves again, or 0. */
void owner_queue_task(struct owner *o, uint64_t seq, const struct task_info *task,
                      uint64_t earlier);
void owner_admit(struct owner *o, uint64_t next_seq, const struct cursor *cursor);

/* A task that has ended meanwhile is left alone. */
void owner_withdraw(struct owner *o, uint64_t seq, enum ending ending, const char *reason);

/* Replaces all of a source's scores, which is how examples leave their pools. */
void owner_set_scores(struct owner *o, size_t source, const float *scores);

/* `failure` is NULL when the run is complete. */
void owner_end_run(struct owner *o, const char *failure);

/* Publishes the first OWNER_MAX_SET_ASIDE of `list`, a JSON list of {kind, url, cause, why}, for
 * `rollq status`. A claim empties it. An unchanged list is not sent again. */
void owner_set_aside(struct owner *o, const json_t *list);

/* Only one of these two may be under way. `on_done` is not called if the hold is lost. */

/* Folds a page of the figures that commits have left. `full_step` is as of an earlier poll. */
void owner_fold(struct owner *o, int64_t full_step, void (*on_done)(void *arg, bool has_more),
                void *arg);

/* As store_fetch_series. `rows` must last until then, or until the hold is lost. */
void owner_fetch_series(struct owner *o, struct series_rows *rows,
                        void (*on_done)(void *arg, bool has_more), void *arg);
