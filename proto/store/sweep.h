/* Deletes the records that no entry points to, and none ever will: those of trimmed and rewound
 * steps, and of commits that did not go through.
 *
 * It lists the records, then the open tasks, then the entries. A task that was not open by then
 * cannot be committed, so the order makes it safe beside any other writer. */
#pragma once

#include "base/net/redis.h"
#include "proto/settings.h"

struct sweep;

/* The client must be ready, and the run of format 2. `on_done` comes once, later, and may free the
 * sweep. It says whether every node was swept. */
struct sweep *sweep_start(struct redis *redis, const struct settings *s,
                          void (*on_done)(void *arg, bool is_whole), void *arg);

/* Accepts NULL. Before `on_done`, free the client first. */
void sweep_free(struct sweep *sweep);

/* The same, blocking. */
bool store_sweep(struct redis *redis, const struct settings *s);
