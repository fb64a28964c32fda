/* Cuts a stream of JSON into values without parsing them, so that only one is held at a time.
 * It checks nothing: a broken value comes out cut somewhere, and the parser refuses it.
 * simdjson streams only JSON Lines: it would hold a list, or rows keyed by id, whole. */
#pragma once

#include <stdio.h>

#include "base/buf.h"

enum { SCANNER_MAX_VALUE_BYTES = 256 << 20 };

/* Set `in` and leave the rest zero, then call scanner_start. */
struct scanner {
    FILE *in;
    struct buf held;
    size_t at;   /* The first byte of `held` that has not been taken. */
    size_t line; /* Of that byte. */
};

/* Starts from where `in` stands, past a UTF-8 byte order mark. */
void scanner_start(struct scanner *s);
void scanner_free(struct scanner *s);

/* Skips white space and returns the next byte, or EOF. */
int scanner_peek(struct scanner *s);

/* Takes the next byte if it is `wanted`. */
bool scanner_accept(struct scanner *s, char wanted);

/* Takes the object, list or string that scanner_peek saw. The text is valid until the next call,
 * and is longer than SCANNER_MAX_VALUE_BYTES if that limit cut it short. */
struct span scanner_take(struct scanner *s);
