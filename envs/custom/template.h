/* Text with placeholders that a row fills in. A template is parsed once, so a row's values are
 * never themselves expanded.
 *
 *   {{a.b[0]}}                       a field, which every row must have
 *   {{a?}}                           a field that may be missing or empty
 *   {{#each a}} {{a[i]}} {{/each}}   once for each item of a list
 *   {{"{{"}}                         two opening braces */
#pragma once

#include "base/fields.h"
#include "envs/data/row.h"

/* Starts as {0}, which is the empty template. */
struct text_template {
    struct template_part *parts;
    size_t count, capacity;
};

/* Parses the string at `key`, which must outlive the template. */
struct text_template template_read(struct fields *f, const char *key);
void template_free(struct text_template *t);

/* Strings go in as they are, and anything else as JSON. Problems go to `row->err`. */
void template_fill(const struct text_template *t, struct row *row, struct buf *out);

bool template_has_placeholder(const struct text_template *t);

bool template_uses(const struct text_template *t, const char *field);

/* Whether it is one placeholder, for a list or for a CSV cell that spells a list of strings. */
bool template_gives_list(const struct text_template *t, struct row *row);

/* A new reference to the list that {{#each path}} would go through, or NULL after a problem. */
json_t *template_list_at(struct row *row, const char *path);

/* For a key that names a field, with or without the braces that templates need. Free it. */
char *template_field_name(struct span given);
