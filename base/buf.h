/* Bytes: borrowed (span) and owned (buf). Both may hold NULs, as model text does. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/mem.h"

struct span {
    const char *data;
    size_t size;
};

/* The two arguments that "%.*s" takes. */
#define SPAN_ARGS(span) (int)(span).size, (span).data

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static inline struct span span_slice(struct span s, size_t from, size_t to)
{
    return (struct span){s.data + from, to - from};
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_is(struct span s, const char *text)
{
    return span_equal(s, span_of(text));
}

/* A NUL-terminated copy, which the caller frees. */
char *span_dup(struct span s);

/* Starts as {0}. Once `data` is set, a NUL follows the contents. */
struct buf {
    char *data;
    size_t size;
    size_t capacity;
};

/* Makes room for `extra` more bytes and returns where they go; `size` is unchanged. */
char *buf_reserve(struct buf *b, size_t extra);

/* Adds `count` bytes for the caller to fill. */
void *buf_extend(struct buf *b, size_t count);

void buf_add(struct buf *b, const void *data, size_t size);
void buf_printf(struct buf *b, const char *format, ...) PRINTF_LIKE(2);
void buf_truncate(struct buf *b, size_t size);

/* Leaves `b` empty and usable. */
void buf_free(struct buf *b);

static inline void buf_add_span(struct buf *b, struct span s)
{
    buf_add(b, s.data, s.size);
}

static inline void buf_add_text(struct buf *b, const char *text)
{
    buf_add(b, text, strlen(text));
}

/* Never NULL. */
static inline const char *buf_text(const struct buf *b)
{
    return b->data ? b->data : "";
}

static inline struct span buf_span(const struct buf *b)
{
    return (struct span){buf_text(b), b->size};
}
