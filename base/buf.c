#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

char *span_dup(struct span s)
{
    struct buf copy = {0};
    buf_add_span(&copy, s);
    return copy.data;
}

char *buf_reserve(struct buf *b, size_t extra)
{
    size_t needed = b->size + extra + 1;
    if (!b->data || needed > b->capacity) {
        b->capacity = needed > 2 * b->capacity ? needed : 2 * b->capacity;
        b->data = mem_resize(b->data, b->capacity, 1);
        b->data[b->size] = '\0';
    }
    return b->data + b->size;
}

void *buf_extend(struct buf *b, size_t count)
{
    char *added = buf_reserve(b, count);
    b->size += count;
    b->data[b->size] = '\0';
    return added;
}

void buf_add(struct buf *b, const void *data, size_t size)
{
    void *added = buf_extend(b, size);
    if (size)
        memcpy(added, data, size);
}

void buf_printf(struct buf *b, const char *format, ...)
{
    enum { USUAL_BYTES = 63 };
    va_list args;
    va_start(args, format);
    char *end = buf_reserve(b, USUAL_BYTES);
    size_t room = b->capacity - b->size;
    size_t length = (size_t)vsnprintf(end, room, format, args);
    va_end(args);
    if (length >= room) {
        va_start(args, format);
        vsnprintf(buf_reserve(b, length), length + 1, format, args);
        va_end(args);
    }
    b->size += length;
}

void buf_truncate(struct buf *b, size_t size)
{
    if (size < b->size) {
        b->size = size;
        b->data[size] = '\0';
    }
}

void buf_free(struct buf *b)
{
    free(b->data);
    *b = (struct buf){0};
}
