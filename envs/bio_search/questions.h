/* Draws Bio-Search's questions from a corpus. The same papers and seed give the same questions.
 *
 * Yes-or-no questions are drawn two at a time, a yes and a no that look alike from the prompt, so
 * that only the tools can tell them apart. Drawn at random, 94% of PubMedQA's pairs would share a
 * MeSH term, and 72% of its abstracts would have three paragraphs. */
#pragma once

#include "envs/bio_search/corpus.h"
#include "envs/env.h"

enum question_type {
    SECTION_EXISTS,
    MESH_OVERLAP,
    DECISION_MATCH,
    CONTEXT_COUNT,
    SEARCH_SECTION,
    QUESTION_TYPE_COUNT,
};

struct question {
    enum question_type type;
    const struct paper *paper;
    const struct paper *other; /* For the types that compare two papers. */
    const char *section;       /* For the types that ask about one. */
    bool yes;                  /* For every type but CONTEXT_COUNT. */
};

/* The caller frees `items`. */
struct questions {
    struct question *items;
    size_t count, capacity;
};

/* In shuffled order. A corpus that is small or uniform gives fewer, and perhaps none of a type. */
struct questions questions_draw(const struct corpus *corpus, uint64_t seed, enum env_split split);
