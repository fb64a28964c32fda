/* A whole run on a fake clock: the real scheduler and the real scripts, with modelled workers and
 * trainer, under seeded faults. It asserts the scheduler's promises as it goes. */
#pragma once

#include "tests/unit/world_redis.h"

struct world_options {
    uint64_t seed;
    unsigned stormy_ticks; /* Faults stop after this many. */
    bool poisoned;         /* Training example 0 kills whichever worker runs it. */
};

/* Runs until the run is complete, and returns db_remains. */
const struct remains *world_run(const struct world_options *options);
