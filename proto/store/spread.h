/* For this folder alone: where a run of format 2 keeps its records.
 *
 * They are the fields of SPREAD_SHARDS hashes, one in each equal part of a cluster's slots. A
 * worker stores a record on any node that is well, and then commits an entry that points to it.
 * Whatever no entry points to is found by listing those hashes; see sweep.h. */
#pragma once

#include "proto/store/calls.h"

enum { SPREAD_SHARDS = 256 };

struct store_key spread_key(const char *run, size_t shard);

/* The shard for the next record: each in turn, but for those of a node that is away or behind. The
 * run's own node, which does all else, gets a quarter of its share. */
size_t spread_choose(struct redis *redis, const char *run);

/* How much the nodes hold together by the time that one holds `bytes`. */
int64_t spread_capacity(const struct redis *redis, int64_t bytes);

/* A field that no other record has, even of the same task. */
void spread_name_record(char *field, size_t size, const char *run_id, uint64_t seq);

/* 0 unless the field is of this run. */
uint64_t spread_seq_of(const char *field, const char *run_id);

/* Borrowed from the entry. */
struct record_place {
    const char *key, *field;
};

/* False if the entry with these fields points to no record. */
bool spread_place_of(const redisReply *fields, struct record_place *place);

/* As redis_send_to. */
void spread_fetch(struct redis *redis, struct record_place place, redis_reply_fn on_reply,
                  const void *arg, size_t size);

struct spread_record {
    bool is_wanted;
    struct record_place place;
    struct buf bytes; /* Stays empty if there is no such record. The caller frees it. */
};

/* Blocks until all that are wanted are read, for as long as a cluster may take to settle. */
bool spread_read(struct redis *redis, struct spread_record *records, size_t count,
                 struct error *err);
