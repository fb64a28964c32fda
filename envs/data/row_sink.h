/* Where the reader of a format sends its rows. Private to envs/data/. */
#pragma once

#include "envs/data/row.h"

struct row_sink {
    const char *file; /* For messages. */
    row_fn on_row;
    struct row_selection rows;
    void *arg;
    struct error *err;
    size_t count; /* Rows met so far, skipped ones included. */
};
