/* Allocation. Running out of memory aborts, so none of these returns NULL. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Zero-filled. */
void *mem_new(size_t count, size_t size) __attribute__((returns_nonnull));

/* The added part is not initialised. */
void *mem_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));

/* Returns `array` with room for element number `count`, doubling `*capacity` as needed. */
void *mem_grow(void *array, size_t count, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));

char *mem_strdup(const char *text) __attribute__((returns_nonnull));
char *mem_printf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* For the result of a library call that fails only for want of memory. */
void *mem_check(void *allocated) __attribute__((returns_nonnull));
