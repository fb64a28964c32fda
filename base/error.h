/* A failure that came from outside, in words that name the thing and the remedy.
 *
 * A function that can fail takes a `struct error *` last and returns false or NULL. The setters
 * return false, so that `return error_fail(err, ...)` reads as it should. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/mem.h"

/* In a function like printf: writes its arguments into a char array, cut to fit. */
#define FORMAT_INTO(array, format)                                                                 \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        vsnprintf(array, sizeof(array), format, args);                                             \
        va_end(args);                                                                              \
    } while (0)

/* The values are the program's exit statuses. */
enum error_kind {
    ERROR_NONE = 0,
    ERROR_FAILED = 1,  /* The world did not cooperate. */
    ERROR_INVALID = 2, /* Wrong usage, settings or data. */
};

struct error {
    enum error_kind kind;
    bool is_absent;  /* A file or a service that the user named is not there. Rewording keeps it. */
    bool is_placed;  /* The text says where in a settings file. Rewording keeps this too. */
    char text[1024]; /* Valid UTF-8, cut if need be. */
};

/* The arguments may refer to `err->text` itself. */
void error_set(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* Macros, so that static analysis sees the result. */
#define error_fail(err, ...) (error_set(err, ERROR_FAILED, __VA_ARGS__), error_false())
#define error_invalid(err, ...) (error_set(err, ERROR_INVALID, __VA_ARGS__), error_false())

/* Puts "CONTEXT: " in front of the text. */
void error_add_context(struct error *err, const char *format, ...) PRINTF_LIKE(2);
#define error_prefix(err, ...) (error_add_context(err, __VA_ARGS__), error_false())

static inline bool error_false(void)
{
    return false;
}
