/* What differs between kinds of inference server, for the worker's requests and the broker's
 * readings of load. To add a kind, give it an entry in dialect_table.c.
 *
 * No server is asked which kind it is, since a gateway may hide several: every request carries what
 * any of them needs, and a reply is held against each in turn. */
#pragma once

#include "proto/fault.h"

/* The fields of a `struct load`. */
enum load_figure {
    LOAD_RUNNING,
    LOAD_WAITING,
    LOAD_KV_USAGE,
    LOAD_PREEMPTIONS,
    LOAD_TOKENS,
    LOAD_FIGURES
};

struct load_metric {
    enum load_figure figure;
    const char *name;
};

/* The numbers of tokens that a FAULT_CROWDED may state. The total includes the token limit. */
enum stated_length { STATED_CONTEXT, STATED_TOTAL, STATED_INPUT, STATED_LENGTHS };

/* Every field is optional. */
struct dialect {
    const struct fault_rule *rules;
    struct {
        const char *before, *after;
    } stated[STATED_LENGTHS]; /* The words around each number. */

    const char *token_fields; /* What a request needs for token ids, each with its comma. */
    const char *label_fields; /* And for the labels of the weights, each after its comma. */
    /* What goes before and after a list of ids that stands in for the messages. */
    const char *before_prompt_ids, *after_prompt_ids;
    const char *host, *limit_key; /* The server at that host wants this name for the token limit. */

    const char *metric_prefix;         /* Without the colon or underscore that follows it. */
    const struct load_metric *metrics; /* Ends with a row of zeros. */
};

/* Ends with NULL. */
extern const struct dialect *const DIALECTS[];
