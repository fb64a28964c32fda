/* A worker's part in one run: it fetches each task's example, runs it and commits the result. */
#pragma once

#include "proto/wire.h"
#include "worker/engine/engine.h"

struct session;

struct session_options {
    const char *run;
    struct span run_id; /* The broker's, or empty if it does not say. */
    const char *redis_url;
    const char *const *allowed; /* Borrowed. As for env_thaw. */
    size_t credit, capacity;    /* As in STATUS. */
    bool caps_episodes;         /* One that keeps state takes credit until it is closed. */
    size_t max_held_bytes;      /* Of finished groups, beyond which no work is taken. */

    /* None of these may free the session. */
    void (*on_news)(void *arg);          /* A rollout has ended, or the status has changed. */
    void (*on_health_change)(void *arg); /* Of an upstream. */
    void (*on_fatal)(void *arg, const char *reason);             /* The run cannot succeed. */
    void (*on_broken)(void *arg, const struct error *err);       /* This worker cannot take part. */
    void (*on_over)(void *arg, bool failed, const char *reason); /* See session_check_run. */
    void (*on_redis_back)(void *arg); /* The connection was lost, and there is a new one. */
    void *arg;
};

/* Copies the strings. */
struct session *session_new(const struct session_options *options, struct error *err);

/* Drops every task. */
void session_free(struct session *s);

/* Drops its tasks, and frees it once their episodes are closed. Until then it returns the session,
 * which is good only for this function and session_free. */
struct session *session_wind_down(struct session *s);

/* From a WIRE_POLICY. */
void session_set_policy(struct session *s, const struct wire_message *policy);

void session_set_replicas(struct session *s, struct span list);

void session_add_task(struct session *s, const struct wire_message *task);
void session_cancel(struct session *s, uint64_t seq);

/* Appends the seq of every task held, in the form that HELLO takes. */
void session_list_tasks(const struct session *s, struct buf *seqs);
size_t session_task_count(const struct session *s);

/* NULL until the session can work. Accepts NULL. */
struct upstreams *session_upstreams(const struct session *s);

/* Fills in a STATUS message, but for the parts in report.h. It is valid until the next call. */
void session_status(struct session *s, struct wire_message *status);

/* Puts the progress of every task into the next ones. */
void session_repeat_progress(struct session *s);

/* Asks Redis whether the run has ended, for a worker that missed the broker's word. */
void session_check_run(struct session *s);
