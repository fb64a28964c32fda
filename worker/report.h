/* What a worker tells the broker of its upstreams. */
#pragma once

#include "worker/engine/upstreams.h"

/* The fields of STATUS. Starts as {0}. */
struct report {
    struct buf endpoints, set_aside, replies;
};

/* Starts the counts of replies again. */
void report_write(struct report *report, struct upstreams *all);
void report_free(struct report *report);
