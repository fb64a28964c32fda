/* The [prompt] table: how a row becomes messages and a gold answer. */
#pragma once

#include "envs/custom/gold.h"

/* Borrows from the environment's definition. */
struct prompt_plan {
    struct fields place; /* For blaming a line later on. */
    struct text_template system, user;
    struct gold_plan answer;
    char *messages; /* The field that holds ready messages, or NULL. */
};

struct prompt_plan prompt_plan_open(struct fields *top);
void prompt_plan_free(struct prompt_plan *plan);

/* A new list of messages. Problems go to `row->err`. */
json_t *prompt_plan_messages(const struct prompt_plan *plan, struct row *row);

/* Appends the answer, which is empty only if the plan has none. Problems go to `row->err`. */
void prompt_plan_answer(const struct prompt_plan *plan, struct row *row, struct buf *out);
