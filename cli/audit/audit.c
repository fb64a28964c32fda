#include "cli/audit/audit.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/rng.h"

enum { MAX_SHOWN_FAULTS = 20 };

bool audit_open(struct audit *a, struct redis *redis, const char *run, struct error *err)
{
    *a = (struct audit){.redis = redis, .newest_position = -1};
    if (!store_read_state(redis, run, &a->state, err))
        return false;
    a->settings = a->state.settings;
    a->amendments = json_array();
    a->next_seq = a->state.header.next_seq;
    a->seen = mem_new(a->next_seq, sizeof *a->seen);
    /* qsort and bsearch take no NULL, even for an empty array. */
    a->evals.items = mem_grow(NULL, 0, &a->evals.capacity, sizeof *a->evals.items);
    return true;
}

void audit_close(struct audit *a)
{
    for (size_t i = 0; i < a->settings->source_count; i++) {
        free(a->owed[i]);
        free(a->was_scored[i]);
    }
    json_decref(a->amendments);
    free(a->seen);
    free(a->groups.items);
    free(a->evals.items);
    run_state_free(&a->state);
}

void audit_fault(struct audit *a, const char *format, ...)
{
    if (++a->faults > MAX_SHOWN_FAULTS)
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
