/* The edge to msgpack-c. */
#pragma once

#include <msgpack.h>

#include "base/json.h"

/* A packer that appends to `out`. */
msgpack_packer pack_into(struct buf *out);

/* Writes nothing, but adds the bytes that it would write to `*total`. */
msgpack_packer pack_counting(size_t *total);

void pack_span(msgpack_packer *p, struct span text);
void pack_text(msgpack_packer *p, const char *text);
void pack_bytes(msgpack_packer *p, struct span bytes);

/* NULL packs as nil. */
void pack_json(msgpack_packer *p, const json_t *value);

/* Reads exactly one value, nested at most 32 deep, using memory in proportion to `bytes`, which
 * the result points into. Whatever the result, release `out` with msgpack_unpacked_destroy. */
bool pack_parse(struct span bytes, msgpack_unpacked *out);
