/* Typed reading of a table of settings, from a TOML file or from JSON arguments.
 *
 * Ask for every key you know, then call fields_close, which refuses the rest and suggests the
 * nearest. The first problem sticks in `err`, which must start out clear; after it the getters
 * keep returning usable values, so there is one check, at the end. Results are borrowed. */
#pragma once

#include <stdint.h>

#include "base/document.h"

enum { FIELDS_MAX_KEYS = 64 };

struct fields {
    json_t *table;              /* NULL reads as empty. */
    const struct document *doc; /* For file names and lines; may be NULL. */
    struct error *err;
    char path[128];
    const char *missing; /* Reported after unknown keys, which are the likelier cause. */
    const char *known[FIELDS_MAX_KEYS];
    size_t known_count;
};

struct fields fields_of_document(const struct document *doc, struct error *err);

/* `path` names the table in messages, such as "args"; it may be empty. */
struct fields fields_of_json(json_t *table, const char *path, struct error *err);

/* The value of any type, or NULL. JSON's null counts as absent everywhere. */
json_t *fields_any(struct fields *f, const char *key);

int64_t fields_int(struct fields *f, const char *key, int64_t fallback, int64_t min, int64_t max);
double fields_number(struct fields *f, const char *key, double fallback, double min, double max);
bool fields_bool(struct fields *f, const char *key, bool fallback);
const char *fields_string(struct fields *f, const char *key, const char *fallback);

/* Returns "" when the key is missing. */
const char *fields_required_string(struct fields *f, const char *key);

/* The index in the NULL-terminated `choices`, whatever the letter case. */
int fields_choice(struct fields *f, const char *key, const char *const *choices, int fallback);

/* A free-form table or list, or NULL. */
json_t *fields_object(struct fields *f, const char *key);
json_t *fields_list(struct fields *f, const char *key);

/* A list of one or more strings, or NULL. */
json_t *fields_names(struct fields *f, const char *key);

/* A nested table, or one element of a list of tables. Close it as well. */
struct fields fields_table(struct fields *f, const char *key);
struct fields fields_item(struct fields *f, const char *key, size_t index);

/* Makes fields_close fail if `key` is absent. */
void fields_require(struct fields *f, const char *key);

/* The path of `key`, or of the table if that is NULL, as the file spells it. Free it. */
char *fields_name(const struct fields *f, const char *key);

/* Records "FILE:LINE: `path.key` PROBLEM" unless an earlier problem stands. A NULL `key` means
 * the table itself. */
void fields_refuse(struct fields *f, const char *key, const char *format, ...) PRINTF_LIKE(3);

/* For a problem that shows after `f` was closed: rewrites `err` as "FILE:LINE: `path.key` WORDS
 * TEXT". */
void fields_blame(const struct fields *f, const char *key, const char *words, struct error *err);

bool fields_close(struct fields *f);
