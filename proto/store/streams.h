/* Reading a run's streams in order, a page at a time. */
#pragma once

#include "base/net/redis.h"
#include "proto/settings.h"
#include "proto/store/ledger.h"

/* Starts as {0}: before the first entry. */
struct stream_bookmark {
    char id[48];
    int64_t count; /* Of entries read. */
};

enum entry_number {
    ENTRY_STEP,
    ENTRY_INDEX,
    ENTRY_GENERATION,
    ENTRY_VERSION,
    ENTRY_EXPECTED,
    ENTRY_DONE,
    ENTRY_FAILED,
    ENTRY_MIN_VERSION,
    ENTRY_MAX_VERSION,
    ENTRY_NUMBERS,
};

extern const char *const ENTRY_NUMBER_NAMES[ENTRY_NUMBERS];

/* A group, or the end of an evaluation round. An absent number is -1, and an absent text empty. */
struct group_entry {
    const char *id, *kind, *env, *rewards, *reason;
    int64_t seq, example, numbers[ENTRY_NUMBERS];
    int64_t position; /* Among the run's training groups, or -1 if the run has no such place. */
    bool has_record;
    bool is_lost; /* It points to a record that Redis does not have. */
    struct span record;
};

enum group_stream { STREAM_GROUPS, STREAM_EVALS, STREAM_FAILURES, STREAM_FILTERED, STREAMS };

extern const char *const STREAM_NAMES[STREAMS];

struct group_reader {
    const struct settings *settings;
    enum group_stream stream;
    /* Returning false stops the reading, and the callback sets `err`. */
    bool (*on_entry)(void *arg, const struct group_entry *entry, struct error *err);
    void *arg;
    struct stream_bookmark at;
    const char *last_id;  /* NULL to read to the end. */
    size_t largest_bytes; /* Private: of the records so far. */
};

struct ledger_reader {
    void (*on_entry)(void *arg, const struct ledger_entry *entry);
    void (*on_unreadable)(void *arg, const char *id); /* May be NULL. */
    void *arg;
    struct stream_bookmark at;
};

/* These pass on the entries after `at`, the second until `at.count` reaches `limit`. A node of a
 * cluster that stays away makes the error `is_absent`. */
bool store_read_groups(struct redis *redis, struct group_reader *reader, struct error *err);
bool store_read_ledger(struct redis *redis, const char *run, struct ledger_reader *reader,
                       int64_t limit, struct error *err);

/* Passes on up to `limit` more entries. Then `on_page` gets the reader's `arg` and their count, or
 * -1 if Redis gave no answer. */
void store_fetch_ledger(struct redis *redis, const char *run, struct ledger_reader *reader,
                        int64_t limit, void (*on_page)(void *arg, int64_t count));

/* For this folder. The first is the ID to read after. */
const char *stream_bookmark_id(const struct stream_bookmark *at);
void stream_bookmark_advance(struct stream_bookmark *at, const redisReply *entry);
struct resp_command stream_next_page(const char *run, const char *stream,
                                     const struct stream_bookmark *at, const char *last_id,
                                     int64_t size);
void ledger_reader_take(struct ledger_reader *reader, const redisReply *page);
