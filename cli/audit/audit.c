#include "cli/audit/audit.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/rng.h"

enum { MAX_SHOWN_FAULTS = 20 };

bool books_open(struct books *b, struct redis *redis, const char *run, struct error *err)
{
    *b = (struct books){.redis = redis, .newest_position = -1};
    if (!run_state_read(&b->state, redis, run, err))
        return false;
    b->settings = b->state.settings;
    b->next_seq = (uint64_t)run_state_number(&b->state, "next_seq");
    b->seen = mem_new(b->next_seq, sizeof *b->seen);
    /* qsort and bsearch take no NULL, even for an empty array. */
    b->evals.items = mem_grow(NULL, 0, &b->evals.capacity, sizeof *b->evals.items);
    return true;
}

void books_close(struct books *b)
{
    for (size_t i = 0; i < b->settings->source_count; i++)
        free(b->owed[i]);
    free(b->seen);
    free(b->groups.items);
    free(b->evals.items);
    run_state_free(&b->state);
}

void books_fault(struct books *b, const char *format, ...)
{
    if (++b->faults > MAX_SHOWN_FAULTS)
        return;
    va_list args;
    va_start(args, format);
    fputs("FAULT: ", stdout);
    vprintf(format, args);
    putchar('\n');
    va_end(args);
}

uint64_t hash_reward(uint64_t hash, double reward)
{
    uint64_t bits;
    memcpy(&bits, &reward, sizeof bits);
    return rng_mix(hash + bits + 1);
}

uint64_t hash_rewards(const char *list)
{
    uint64_t hash = 0;
    for (double reward; ledger_next_reward(&list, &reward);)
        hash = hash_reward(hash, reward);
    return hash;
}
