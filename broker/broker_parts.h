/* Private to the broker's three files: broker.c (its life, and its calls to Redis), claim.c (taking
 * the run) and serve.c (following the run once it is taken). */
#pragma once

#include "broker/broker.h"
#include "broker/monitor/monitor.h"
#include "broker/progress.h"
#include "broker/snapshot.h"
#include "broker/worker_pool.h"

enum phase {
    UNCLAIMED,
    LOADED, /* The scheduler is built, but the policy is not known yet. */
    SERVING,
    ENDED,
};

struct broker {
    const struct broker_options *options;
    const struct settings *settings;
    struct redis *redis;
    char token[17];
    enum phase phase;
    size_t calls_pending; /* A claim waits for earlier replies, so none is ever stale. */
    bool asked_before, standing_by, has_news, polling, poll_again;
    struct timer *tick;
    uint64_t next_claim_ms, next_beat_ms, redis_heard_ms, ended_ms;

    struct snapshot seen; /* Kept up to date, to notice if Redis forgets. */
    struct scheduler *scheduler;
    struct worker_pool *pool;
    struct progress progress;
    struct monitor *monitor;
    struct resp_command admissions;
    struct scheduler_view view; /* The latest. */

    bool done, quiet;
    enum broker_result result;
    struct error *err;
    struct error redis_trouble;
};

void broker_finish(struct broker *b, enum broker_result result);

/* The start of a call to broker.lua; add its arguments. */
struct resp_command broker_operation(const struct broker *b, const char *name);
void broker_add_lock_time(struct resp_command *command, const struct broker *b);
void broker_call(struct broker *b, struct resp_command *command, redis_reply_fn on_reply);

/* Every reply passes through here. Returns whether it is one to act on. */
bool broker_accept_reply(struct broker *b, const redisReply *reply);

/* For a call whose reply says nothing more. */
void broker_on_acknowledged(void *arg, const redisReply *reply);

/* Tries to claim the run, and gives up if Redis stays away. For each tick while unclaimed. */
void broker_seek_run(struct broker *b, uint64_t now_ms);
uint64_t broker_beat_ms(const struct broker *b);

struct scheduler_effects broker_effects(struct broker *b);

/* Reads the policy and the ledger, and then admits what they allow. */
void broker_poll(struct broker *b);

/* Brings the next poll forward. */
void broker_on_news(void *arg);
