/* Token ids, which a buffer holds as uint32. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

static inline size_t ids_count(struct span ids)
{
    return ids.size / sizeof(uint32_t);
}

static inline uint32_t ids_at(struct span ids, size_t index)
{
    return ((const uint32_t *)ids.data)[index];
}

static inline struct span ids_slice(struct span ids, size_t from, size_t to)
{
    return span_slice(ids, from * sizeof(uint32_t), to * sizeof(uint32_t));
}

/* As a JSON list. */
void ids_write(struct buf *out, struct span ids);
