/* Command-line flags: one table for each command gives its parsing, --help and completion. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum { FLAGS_MAX_REPEATS = 256 };

/* The values of a flag that may be repeated. `items` ends with NULL. */
struct flag_list {
    const char *items[FLAGS_MAX_REPEATS + 1];
    size_t count;
};

/* Exactly one destination is set. It keeps its value when the flag is not given. */
struct flag {
    char letter; /* May be 0. */
    const char *name;
    const char *value_name; /* NULL for a switch. It also decides what offer_value completes. */
    const char *help;       /* For a value, it ends with the default. */
    bool *on;
    const char **text;
    struct flag_list *list;
    int64_t *integer;
    double *number;
    double min, max;     /* For `integer` and `number`. */
    bool value_optional; /* For `text`: given bare, it stores "". */
};

/* A positional argument. */
struct operand {
    const char *name;
    const char **text;
    bool optional;
    const char *help;
};

struct usage {
    const char *command; /* Such as "env show". */
    const char *summary;
    const char *example;            /* One to a line. */
    const struct operand *operands; /* Ends with {0}; may be NULL. */
    const struct flag *flags;       /* Ends with {0}; may be NULL. */
    const struct flag *more_flags;  /* Likewise: flags shared with other commands. */
};

/* Reads argv[1] onwards. Returns true to go on. Otherwise help, offers or a mistake has been
 * printed, and `*status` is the exit status. */
bool flags_parse(const struct usage *usage, int argc, char **argv, int *status);
