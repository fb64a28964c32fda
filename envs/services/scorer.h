/* What a user's scorer is sent, and how its reply is read, be it a service or a function in a host.
 *
 * It replies with a number, or an object of named numbers and texts; if it takes the group, with a
 * list of these. Any other reply is a failure. */
#pragma once

#include "envs/scoring/rubric.h"

struct scorer {
    const char *name; /* The reward's. */
    json_t *fields;   /* The names of those that it is sent. */
    bool takes_group;
    json_t *weights; /* By name. */
    json_t *names;   /* The names it has sent so far, as keys, which metrics point to. */
};

/* Reads `weights`. It is sent nothing until scorer_want. */
void scorer_open(struct scorer *s, struct fields *f, const char *name);
void scorer_free(struct scorer *s);

/* Adds a list of fields, which may be NULL, to those that it is sent. Returns the first that there
 * is none of, or NULL. */
const char *scorer_want(struct scorer *s, const json_t *fields);

/* A new object. */
json_t *scorer_request(const struct scorer *s, const struct attempt *attempts, size_t count);

/* Sets `values`, and adds metrics and notes. Returns what is wrong with the reply, or NULL. `key`
 * is blanked out of notes, and may be NULL. */
const char *scorer_take_reply(struct scorer *s, json_t *reply, const char *key,
                              const struct attempt *attempts, size_t count, double *values);
