/* Seeded random numbers that are the same on every machine (SplitMix64). Not for secrets.
 * Schedules and generated questions depend on these exact sequences. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct rng {
    uint64_t state; /* Start it at any seed. */
};

/* Scrambles 64 bits one to one; for hashing and for deriving seeds. */
uint64_t rng_mix(uint64_t value);

uint64_t rng_next(struct rng *rng);

/* In [0, bound); `bound` is at least 1. */
uint64_t rng_below(struct rng *rng, uint64_t bound);

/* In [0, 1). */
double rng_unit(struct rng *rng);

void rng_shuffle(struct rng *rng, void *items, size_t count, size_t size);

/* Differs with every call, in every process. */
uint64_t rng_entropy(void);
