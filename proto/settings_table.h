/* The rows of settings.def, and reading a run file's tables by them. */
#pragma once

#include "base/fields.h"

enum setting_type {
    SETTING_INT,
    SETTING_U32,
    SETTING_U64,
    SETTING_COUNT, /* A whole number, where 0 is not the same as unset. */
    SETTING_REAL,
    SETTING_FACTOR,  /* A number, or "auto", for which its field holds 0. */
    SETTING_SECONDS, /* Its field holds milliseconds. */
    SETTING_NUMBER,  /* Kept as it was written. */
    SETTING_BOOL,
    SETTING_SWITCH, /* True, false or "auto", which is the same as unset. */
    SETTING_TEXT,
    SETTING_TEXTS, /* A string, or a list of them. */
    SETTING_LIST,
    SETTING_TABLE,
    SETTING_SECTION, /* A table whose rows are read with those of the table around it. */
    SETTING_ANY,
};

enum setting_owner { OWNER_NONE, OWNER_RUN, OWNER_ROUNDS, OWNER_SOURCE, OWNER_SAMPLING };

enum setting_use {
    USE_APPLIED,
    USE_DERIVED, /* Stored, but no key of the run file. */
    USE_FOR_TRAINER,
    USE_UNAPPLIED,
    USE_COUNT,
};

/* In place of a default: the run file's reader supplies the value, so every stored run has it. */
extern const char SETTING_COMPUTED[];

struct setting {
    const char *key;      /* Its path in the run file. It is stored under the last part. */
    const char *fallback; /* The default, also of a run stored without it. NULL leaves it unset. */
    double min, max;
    const char *const *choices; /* For text; ends with NULL. */
    const char *neutral;        /* For sampling: the value that leaves the distribution alone. */
    const char *label;          /* What a refusal to resume calls it, if not by its name. */
    bool is_digest;             /* Its values would tell a user nothing. */
    enum {
        RESUME_AMENDED, /* A change needs --amend. */
        /* The same, but a run of the first release, which ignored the key, goes on without it. */
        RESUME_ONCE_IGNORED,
        RESUME_MAY_CHANGE,
        RESUME_FIXED,
    } resume;
    enum setting_use use;
    enum setting_type type;
    enum setting_owner owner;
    size_t offset; /* Of its field in the owner's structure. */
};

/* Ends with a row that has no key. */
extern const struct setting SETTINGS[];

/* The last part of its key. */
const char *setting_name(const struct setting *row);

/* Whether it is stored in the table "tuning", not in its owner's own. */
static inline bool setting_is_tuning(const struct setting *row)
{
    return row->owner == OWNER_RUN && row->resume == RESUME_MAY_CHANGE;
}

/* Its value in `f` if that is valid, else its default, else NULL. Borrowed. */
json_t *setting_get(const struct setting *row, struct fields *f);

/* The same for the row of `table` that is called `name`, which must exist. */
json_t *settings_get(struct fields *f, const char *table, const char *name);

/* Checks every key of `f`, which is the run file's `table` ("" for the top level), and puts those
 * that are stored into `stored`, with their defaults. Keys without effect are listed in
 * `unused[row->use]`. The caller closes `f`. */
void settings_read(struct fields *f, const char *table, json_t *stored,
                   struct buf unused[USE_COUNT]);

/* A run file's `locate_key`: names the tables that have `key`, or what TRL means by it. */
void settings_locate_key(const char *key, struct buf *advice);
