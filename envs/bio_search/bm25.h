/* A BM25 index in memory.
 *
 * Words are runs of letters and digits, compared without letter case or a plural "s". Weights are
 * worked out once and kept as integers, so a search is a few additions and ranks alike everywhere.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

enum { BM25_SCORE_UNIT = 1000, BM25_MAX_QUERY_BYTES = 4096 };

struct bm25;

struct bm25_hit {
    uint32_t document;
    uint32_t score; /* In 1/BM25_SCORE_UNIT. */
};

struct bm25 *bm25_new(size_t document_count);
void bm25_free(struct bm25 *index);

/* Add documents in rising order, in as many pieces as you like, and then call bm25_finish. */
void bm25_add(struct bm25 *index, uint32_t document, struct span text);
void bm25_finish(struct bm25 *index);

/* Fills `hits` best first, with ties in document order, and returns how many matched. */
size_t bm25_search(const struct bm25 *index, struct span query, struct bm25_hit *hits,
                   size_t max_hits);

/* What `text` would score for one document. */
uint32_t bm25_score(const struct bm25 *index, struct span text, uint32_t document);
