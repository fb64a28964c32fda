/* The rewards that compare an answer with the gold one: exact, numeric and one_of. */
#pragma once

#include "envs/data/row.h"
#include "envs/scoring/rubric.h"

enum comparison_kind { COMPARE_EXACT, COMPARE_NUMERIC, COMPARE_ONE_OF };

struct comparison {
    enum comparison_kind kind;
    bool ignore_case;
    const char *separator; /* one_of: between accepted answers; may be NULL. */
    double tolerance, relative_tolerance;
    bool scales_tolerance; /* The default one shrinks with a gold number below 1. */
    bool thousands_commas;
};

/* Reads the kind's own keys into `c`, which the reward then points to. */
struct reward comparison_open(struct comparison *c, enum comparison_kind kind, struct fields *f);

/* Refuses a row whose `gold` this comparison cannot use. A list of accepted answers moves to
 * `info`, and leaves its first as `gold`. `is_list` says that the row gave a list, not text. */
void comparison_prepare(const struct comparison *c, struct row *row, struct buf *gold, bool is_list,
                        json_t *info);
