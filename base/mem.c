#include "base/mem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *mem_check(void *allocated)
{
    if (!allocated) {
        fputs(errno == EMFILE ? "rollq: too many files are open; raise `ulimit -n`\n"
                              : "rollq: out of memory\n",
              stderr);
        abort();
    }
    return allocated;
}

void *mem_new(size_t count, size_t size)
{
    return mem_check(calloc(count ? count : 1, size));
}

void *mem_resize(void *old, size_t count, size_t size)
{
    return mem_check(reallocarray(old, count ? count : 1, size));
}

void *mem_grow(void *array, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return array;
    *capacity = count < 2 ? 4 : count * 2;
    return mem_resize(array, *capacity, size);
}

char *mem_strdup(const char *text)
{
    return mem_check(strdup(text));
}

char *mem_printf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text;
    int length = vasprintf(&text, format, args);
    va_end(args);
    return mem_check(length < 0 ? NULL : text);
}
