/* The rows of a stream of JSON. Private to envs/data/. */
#pragma once

#include <stdio.h>

#include "envs/data/row_sink.h"

enum json_origin {
    JSON_FROM_TABLE, /* Messages count rows, as the user never sees these lines. */
    JSON_FROM_LINES,
    JSON_FROM_DOCUMENT, /* One object of objects is rows keyed by id. The stream must rewind. */
};

bool json_rows_read(FILE *in, enum json_origin origin, struct row_sink *sink);
