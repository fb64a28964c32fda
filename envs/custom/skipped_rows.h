/* Counts the rows that a load leaves out, and names the first few. */
#pragma once

#include "envs/data/row.h"

/* Starts as {0}. */
struct skipped_rows {
    size_t count;
    struct buf places;
};

void skipped_rows_add(struct skipped_rows *skipped, const struct row *row);

/* Logs them, if there are any, and starts afresh. */
void skipped_rows_report(struct skipped_rows *skipped, const char *env_name, const char *reason);
