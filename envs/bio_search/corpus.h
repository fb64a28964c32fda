/* The papers of PubMedQA, in order of PMID so that nothing depends on the order of a file. */
#pragma once

#include "envs/bio_search/bm25.h"
#include "envs/data/row.h"

enum { CORPUS_MAX_PAPERS = 20000 };

struct paper {
    int64_t pmid;
    json_t *title; /* PubMedQA's question, which is the title or is made from it. */
    json_t *paragraphs, *labels, *mesh_terms; /* Lists of strings; a label for each paragraph. */
    const char *decision;                     /* Static: "yes", "no" or "maybe". */
};

/* Starts as {0}. */
struct corpus {
    struct paper *papers;
    size_t count, capacity;
    json_t *seen;       /* The PMIDs so far, until corpus_finish. */
    struct bm25 *index; /* Set by corpus_finish. Documents are positions in `papers`. */
};

/* A row_fn for rows in the publisher's form, the Hub's, or that of corpus_write. */
bool corpus_add_row(void *corpus, struct row *row);
void corpus_finish(struct corpus *corpus);

/* Leaves `corpus` empty and usable. */
void corpus_free(struct corpus *corpus);

/* As JSON Lines. */
void corpus_write(const struct corpus *corpus, struct buf *out);

/* NULL if there is none. */
const struct paper *corpus_find(const struct corpus *corpus, int64_t pmid);
