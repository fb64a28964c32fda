/* What the fuzz targets share. */
#pragma once

#include <stdint.h>

#include "envs/env.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert, it cannot be compiled out. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* Takes what precedes the first `separator` off `*rest`, or else all of it. */
static inline struct span take_until(struct span *rest, char separator)
{
    const char *found = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    struct span taken = span_slice(*rest, 0, found ? (size_t)(found - rest->data) : rest->size);
    *rest = span_slice(*rest, taken.size + (found != NULL), rest->size);
    return taken;
}

/* An environment on its sample, with its first training example. It is never freed. */
struct sample {
    struct env *env;
    json_t *example;
};

/* `args` is JSON. Does nothing if `sample` is loaded already. */
void sample_load(struct sample *sample, const char *id, const char *args);
