/* Reading a run's streams a page at a time. */
#pragma once

#include "base/net/redis.h"
#include "proto/settings.h"

/* Returning false stops the reading, and the callback sets `err`. */
typedef bool (*stream_entry_fn)(void *arg, const redisReply *entry, struct error *err);

/* Starts as {0}: before the first entry. */
struct stream_bookmark {
    char id[48];
    int64_t count; /* Of entries read. */
};

/* Passes on the entries after `at`, until the stream ends or `at->count` reaches `limit`. */
bool stream_read(struct redis *redis, const char *key, size_t page_size, int64_t limit,
                 struct stream_bookmark *at, stream_entry_fn on_entry, void *arg,
                 struct error *err);

/* Suits entries that hold a group. */
enum { STREAM_GROUP_PAGE = 32 };

struct stream_place {
    int64_t step, index;
    int64_t position; /* Among the run's training groups, or -1 if the run has no such place. */
};

/* Reads the ID of an entry in the `groups` stream. */
struct stream_place stream_place_of(const struct settings *s, const char *id);
