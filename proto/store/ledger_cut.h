/* For this folder alone: replaces the oldest entries of the ledger with their accounts.
 *
 * A cut ends with the last group of a step that has been trimmed, and that no later entry discards.
 * So the rest of the ledger never refers to what is gone. */
#pragma once

#include "proto/store/state.h"

struct ledger_cut;

/* Cuts no further than entry number `last`, counting from the run's first. The client must be
 * ready. `on_done` comes once, later, and may free the cut. `failure` is NULL unless trying again
 * is unlikely to help. */
struct ledger_cut *ledger_cut_start(struct redis *redis, const struct settings *s,
                                    const struct run_header *run, int64_t last,
                                    void (*on_done)(void *arg, const char *failure), void *arg);

/* Accepts NULL. Before `on_done`, free the client first. */
void ledger_cut_free(struct ledger_cut *cut);
