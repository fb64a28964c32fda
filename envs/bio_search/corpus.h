/* The papers of PubMedQA, in order of PMID so that nothing depends on the order of a file. */
#pragma once

#include "envs/bio_search/bm25.h"
#include "envs/data/source.h"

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
    struct bm25 *index; /* NULL until it is loaded. Documents are positions in `papers`. */
};

/* Reads and indexes the papers, unless that has been done. Blocks, and may download. */
bool corpus_load(struct corpus *corpus, const struct data_source *source, struct error *err);
void corpus_free(struct corpus *corpus);

/* As JSON Lines. */
void corpus_freeze(const struct corpus *corpus, struct buf *out);
bool corpus_thaw(struct corpus *corpus, struct span frozen, struct error *err);

/* NULL if there is none. */
const struct paper *corpus_find(const struct corpus *corpus, int64_t pmid);
