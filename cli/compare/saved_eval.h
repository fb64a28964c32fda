/* A saved evaluation, as far as comparing needs it. */
#pragma once

#include "cli/eval/scores.h"

/* The examples of both evaluations, each with a place that indexes their scores. */
struct roster {
    json_t *places; /* By id, as text. */
    json_t *list;   /* Of {example_id, answer, question}. */
};

/* Starts as {0}. */
struct saved_eval {
    const char *path;
    json_t *metadata; /* NULL if there is no such file. */
    struct scores scores;
    size_t failed;
};

/* `path` is a folder, or a file of results. Fails if an example has another answer than in the
 * roster. Free `e` whatever the result. */
bool saved_eval_read(struct saved_eval *e, const char *path, struct roster *roster,
                     struct error *err);
void saved_eval_free(struct saved_eval *e);
