#include "base/rng.h"

#include <stdlib.h>
#include <uv.h>

uint64_t rng_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9U;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBU;
    return value ^ (value >> 31);
}

uint64_t rng_next(struct rng *rng)
{
    rng->state += 0x9E3779B97F4A7C15U;
    return rng_mix(rng->state);
}

uint64_t rng_below(struct rng *rng, uint64_t bound)
{
    return rng_next(rng) % bound;
}

double rng_unit(struct rng *rng)
{
    return (double)(rng_next(rng) >> 11) * 0x1p-53;
}

void rng_shuffle(struct rng *rng, void *items, size_t count, size_t size)
{
    for (; count > 1; count--) {
        char *last = (char *)items + (count - 1) * size;
        char *picked = (char *)items + rng_below(rng, count) * size;
        for (size_t i = 0; i < size; i++) {
            char byte = last[i];
            last[i] = picked[i];
            picked[i] = byte;
        }
    }
}

uint64_t rng_entropy(void)
{
    uint64_t value;
    if (uv_random(NULL, NULL, &value, sizeof value, 0, NULL) != 0)
        abort();
    return value;
}
