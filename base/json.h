/* The edge to jansson, and JSON written straight into a buffer for hot paths. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

/* Leaves room to embed any value in a msgpack record, which may nest 32 deep. */
enum { JSON_MAX_DEPTH = 28 };

/* Any JSON value nested at most JSON_MAX_DEPTH deep; strings may hold NULs. The error gives the
 * cause and position, and the caller adds what was being read. */
json_t *json_parse(struct span text, struct error *err);

/* The same, but if an integer is beyond 64 bits, every number in `text` is read as a real. */
json_t *json_parse_rounding(struct span text, struct error *err);

/* What json_parse gives for a table, a list or a string, in a fraction of the time, but a failure
 * has no cause. For rows of data. */
json_t *json_parse_quickly(struct span text);

/* A string's bytes; empty for anything else, NULL included. */
struct span json_span(const json_t *value);

/* `object[key]` if that is a string, otherwise NULL. */
const char *json_text_at(const json_t *object, const char *key);

/* `object[key]` if that is a whole number, or any number; otherwise 0. */
int64_t json_integer_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);

/* As json_equal, but 1 is the same as 1.0, and NULL as NULL. */
bool json_same(const json_t *a, const json_t *b);

/* `text` must be valid UTF-8. */
json_t *json_of_span(struct span text);

/* "a string", "a list" and so on, for messages. */
const char *json_kind_name(const json_t *value);

/* Compact, with keys in insertion order and numbers in their shortest exact form. */
void json_write(struct buf *out, const json_t *value);

/* A string's own text, nothing for NULL, and any other value as JSON. */
void json_write_as_text(struct buf *out, const json_t *value);

/* `text` must be valid UTF-8. */
void json_write_string(struct buf *out, struct span text);

/* `value` must be finite. A whole number keeps its ".0". */
void json_write_real(struct buf *out, double value);

/* One line on standard output. */
void json_print_line(const json_t *value);
