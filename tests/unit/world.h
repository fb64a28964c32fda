/* A whole run on a fake clock: the real scheduler, with modelled Redis, workers and trainer, under
 * seeded faults. It asserts the scheduler's promises as it goes. */
#pragma once

#include "tests/unit/world_store.h"

struct world_options {
    uint64_t seed;
    unsigned stormy_ticks; /* Faults stop after this many. */
    bool poisoned;         /* Training example 0 kills whichever worker runs it. */
};

/* Runs until the run is complete, and returns the store, which is valid until the next call. */
const struct store *world_run(const struct world_options *options);
