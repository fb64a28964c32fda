/* The figures of a scored group. */
#pragma once

#include "proto/figures.h"
#include "worker/engine/engine.h"

enum { MEASURE_MAX_COMPARED = 8 };

/* What an environment's last group said, to compare the next with. Starts as {0}. */
struct last_said {
    uint64_t question, gold; /* Hashes, as are the rest. 0 stands for none. */
    uint64_t answers[MEASURE_MAX_COMPARED], replies[MEASURE_MAX_COMPARED];
};

/* `example` is any number that only this example has. */
void measure_group(struct figures *f, const struct group_result *group, uint64_t example,
                   struct last_said *last);
