/* cmocka with the headers that it needs first, and a few assertions of our own. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        const char *whole_ = (text);                                                               \
        if (!strstr(whole_, (part)))                                                               \
            fail_msg("\"%s\" does not contain \"%s\"", whole_, (part));                            \
    } while (0)

#define assert_span(actual, expected)                                                              \
    do {                                                                                           \
        struct span actual_ = (actual);                                                            \
        if (!span_is(actual_, (expected)))                                                         \
            fail_msg("\"%.*s\" is not \"%s\"", SPAN_ARGS(actual_), (expected));                    \
    } while (0)

#define assert_between(actual, lowest, highest)                                                    \
    do {                                                                                           \
        long long actual_ = (long long)(actual);                                                   \
        if (actual_ < (lowest) || actual_ > (highest))                                             \
            fail_msg("%s is %lld, not %s to %s", #actual, actual_, #lowest, #highest);             \
    } while (0)
