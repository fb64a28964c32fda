/* The ways in which data sets store a gold answer that a model would write otherwise. */
#pragma once

#include "base/json.h"

enum { GOLD_FORM_COUNT = 12, MAX_SPELLINGS = 2 };

/* What follows when right answers of some kind earn nothing. */
struct mismatch {
    bool is_sure;         /* If most examples have it, the environment is broken. */
    bool matters_for_few; /* It is no coincidence even in a few examples. */
    const char *cause, *remedy;
};

/* A model that knows the answer would write one of these. */
struct spellings {
    const struct mismatch *mismatch;
    struct buf texts[MAX_SPELLINGS];
    size_t count; /* 0 if nothing suggests that it would not write the stored form. */
};

struct spellings spellings_of(const json_t *example, const char *prompt);
void spellings_free(struct spellings *spellings);
