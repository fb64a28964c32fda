/* What an audit has learnt of a run. The ledger's check fills it in, and the streams' check
 * compares their entries with it. */
#pragma once

#include "proto/store/accounts.h"
#include "proto/store/state.h"

struct audit {
    struct redis *redis;
    struct run_state state; /* A run that is going on is checked as of this instant. */
    const struct settings *settings;
    struct accounts accounts;
    int64_t newest_position; /* Of a stream entry past the end of the ledger's groups, or -1. */
    json_t *rounds, *short_rounds; /* By name: its groups so far; its step. */
    int64_t skipped, in_stream;
};

/* Reads the state and the ledger. On failure there is nothing to close. */
bool audit_open(struct audit *a, struct redis *redis, const char *run, struct error *err);
void audit_close(struct audit *a);

#define audit_fault(a, ...) accounts_fault(&(a)->accounts, __VA_ARGS__)
