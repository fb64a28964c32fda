/* The replicas, each with a limit that adapts, and which of them the next group goes to. No I/O,
 * and no clock. A replica is known by its number, from 1; 0 stands for none. */
#pragma once

#include "base/json.h"
#include "broker/balance/load_limit.h"
#include "broker/balance/refusal_limit.h"
#include "broker/balance/time_limit.h"

enum basis {
    BASIS_NONE, /* It has not been heard from. */
    BASIS_LOAD,
    BASIS_REPLIES,
};

/* Read-only outside balancer.c. */
struct replica {
    char *url;       /* NULL for a number that is not in use. */
    char *address;   /* At which the URL's host was found, or NULL. */
    uint64_t serial; /* No other has had it. */
    enum basis basis;
    struct traffic traffic;
    struct load_limit by_load;
    struct time_limit by_time;
    struct refusal_limit by_refusals;
    double most_placed;
    unsigned missed_readings, frozen_readings; /* In a row. */
    bool has_answered, has_had_load;
};

struct balancer {
    struct replica *replicas; /* Has room for WIRE_MAX_REPLICAS, and never moves. */
    size_t count, present;    /* The first includes numbers that are not in use. */
    uint64_t changes;         /* To the list. */
    size_t next;
};

void balancer_init(struct balancer *b, const json_t *base_urls);
void balancer_free(struct balancer *b);

/* Adds them to `out` as WIRE_REPLICAS lists them. */
void balancer_write_list(const struct balancer *b, struct buf *out);

/* Its URL with any address in place of the host, and no query. The caller frees it. */
char *balancer_name(const struct replica *r);

/* NULL for a number that is not in use. */
struct replica *balancer_find(const struct balancer *b, uint64_t number);

/* Makes `url` stand for a replica at each of `addresses`, of which there is at least one. Returns
 * how many found no room. */
size_t balancer_set_addresses(struct balancer *b, const char *url, const char *const *addresses,
                              size_t count);

/* A replica without metrics gets its part of `rollouts`, until its replies show that to be too
 * many. */
void balancer_share_credit(struct balancer *b, int64_t rollouts);

/* Each replica gets one of these two every second. */
void balancer_take_load(struct replica *r, const struct load *load);
void balancer_miss_load(struct replica *r, bool was_reached);

void balancer_take_replies(struct balancer *b, const struct wire_replies *replies);

/* A group that was placed there has been scored. Workers of the first release report no replies. */
void balancer_note_scored(struct balancer *b, size_t number);

double balancer_limit(const struct replica *r);
bool balancer_has_room(const struct replica *r);

/* Among those with room for which `can_use` holds, the one with the largest share of it. */
size_t balancer_pick(struct balancer *b, bool (*can_use)(const void *arg, size_t number),
                     const void *arg);

/* A group's claim on a replica. Starts as {0}, and must be emptied in the end. */
struct berth {
    size_t replica;
    int64_t rollouts;
};

/* Rollouts count as ended if it stays on its replica with fewer. */
void balancer_move(struct balancer *b, struct berth *berth, struct berth to);

/* Whether any replica reports its load. */
bool balancer_sees_load(const struct balancer *b);

/* How many more rollouts those for which `can_use` holds might take. */
int64_t balancer_room(const struct balancer *b, bool (*can_use)(const void *arg, size_t number),
                      const void *arg);

/* The share, from 0 to 1, that is in use of what the replicas are known to take. */
double balancer_fullness(const struct balancer *b);
