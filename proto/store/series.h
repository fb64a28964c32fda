/* A run's figures by step and source.
 *
 * A commit appends its group's figures to a stream, which costs Redis little. The broker folds that
 * into one row for each step and source. A filtered, expired or failed group counts towards the
 * step that was being filled. */
#pragma once

#include "base/net/redis.h"
#include "proto/figures.h"
#include "proto/settings.h"

struct series_row {
    int64_t step;
    uint32_t source;
    struct figures figures; /* Empty if there is no such row. */
};

/* Starts as {0}. Add the rows that are wanted, and read them. */
struct series_rows {
    struct series_row *items;
    size_t count, capacity;

    /* At the same instant. */
    int64_t generation;
    int64_t whole_step; /* No training row up to it will change, unless the run is rewound. */
    int64_t start_step; /* Up to it, a broker of the first release may have served the run. */
    bool is_final;      /* Nothing more is to come, unless the run is resumed. */
    bool is_complete;   /* And every round has ended. */
};

void series_rows_free(struct series_rows *rows);

/* Adds every `every`th of the steps from `first` to `last` that the source can have, ending with
 * the last. */
void series_rows_want(struct series_rows *rows, const struct settings *s, uint32_t source,
                      int64_t first, int64_t last, int64_t every);

bool store_read_series(struct redis *redis, const char *run, struct series_rows *rows,
                       struct error *err);

/* `rows` must last until the callback, which says whether Redis answered. */
void store_fetch_series(struct redis *redis, const char *run, struct series_rows *rows,
                        void (*on_rows)(void *arg, bool ok), void *arg);

/* For this folder. */
struct resp_command series_query(const struct redis *redis, const char *run,
                                 const struct series_rows *rows);
void series_rows_fill(struct series_rows *rows, const redisReply *reply);
