/* Searching, trimming and comparing UTF-8 text. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define TEXT_NOT_FOUND SIZE_MAX

/* Byte offsets, or TEXT_NOT_FOUND. */
size_t text_find(struct span text, const char *needle, size_t from);
size_t text_find_last(struct span text, const char *needle);

/* Occurrences that do not overlap. `needle` is not empty. */
size_t text_count(struct span text, const char *needle);

bool text_starts_with(struct span text, const char *prefix);
bool text_ends_with(struct span text, const char *suffix);

/* Without regard to the case of ASCII letters. */
bool text_equal_any_case(struct span a, struct span b);

/* After Unicode's case folding, and however accents are encoded. Broken UTF-8 equals nothing. */
bool text_equal_folded(struct span a, struct span b);

/* Without a UTF-8 byte order mark at its start. */
struct span text_without_bom(struct span text);

/* Strips what Python's str.strip() strips, so that parsers agree with verifiers. */
struct span text_trim(struct span text);

/* The longest prefix of at most `max_bytes` that does not end inside a character. */
struct span text_cut(struct span text, size_t max_bytes);

/* Whether `byte` begins a character, rather than continuing one. */
static inline bool text_starts_character(char byte)
{
    return ((unsigned char)byte & 0xC0) != 0x80;
}

/* Copies outside text for a terminal or a log line: control characters become spaces, broken
 * UTF-8 becomes '?', and the copy is cut to fit. */
void text_copy_printable(char *out, size_t out_size, struct span text);

/* A whole decimal integer with an optional sign, and nothing else. */
bool text_to_int(struct span text, int64_t *value);

/* The candidate that `name` is most like, ignoring letter case, or NULL if none is close. */
const char *text_nearest(const char *name, const char *const *candidates, size_t count);

bool text_is_utf8(struct span text);

/* Anything shorter is likelier to be an ordinary word than a secret. */
enum { TEXT_MIN_SECRET_BYTES = 4 };

/* Overwrites every occurrence of `secret` with asterisks. */
void text_blank_out(struct buf *text, struct span secret);
