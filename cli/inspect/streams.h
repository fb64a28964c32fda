/* Reading a run's streams a page at a time. */
#pragma once

#include "base/redis.h"

/* Returning false stops the reading, and the callback sets `err`. */
typedef bool (*stream_entry_fn)(void *arg, const redisReply *entry, struct error *err);

/* Starts as {0}: before the first entry. */
struct stream_position {
    char id[48];
    int64_t count; /* Of entries read. */
};

/* Passes on the entries after `at`, until the stream ends or `at->count` reaches `limit`. */
bool stream_read(struct redis *redis, const char *key, size_t page_size, int64_t limit,
                 struct stream_position *at, stream_entry_fn on_entry, void *arg,
                 struct error *err);

/* Suits entries that hold a group. */
enum { STREAM_GROUP_PAGE = 32 };

/* Splits an entry's ID. */
void stream_parse_id(const char *id, int64_t *step, int64_t *index);
