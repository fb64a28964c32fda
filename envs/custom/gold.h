/* The `answer` keys of [prompt]: how a row gives its gold answer. */
#pragma once

#include "envs/custom/template.h"

/* Borrows from the environment's definition. */
struct gold_plan {
    struct text_template stored; /* The answer as the row has it. */
    const char *after;           /* It follows the last of these; or NULL. */
    bool is_in_box;
    json_t *choices; /* It is an index into this list, or the field that this names; or NULL. */
    int64_t first_index;
};

struct gold_plan gold_plan_open(struct fields *prompt);
void gold_plan_free(struct gold_plan *plan);

/* Whether the row lacks a field that the answer needs, or leaves the answer empty. */
bool gold_plan_is_blank(const struct gold_plan *plan, const struct row *row);

/* Appends the answer, which is empty only if the plan has none. Problems go to `row->err`. */
void gold_plan_fill(const struct gold_plan *plan, struct row *row, struct buf *out);

/* Whether the answer is a list, rather than text. */
bool gold_plan_gives_list(const struct gold_plan *plan, struct row *row);
