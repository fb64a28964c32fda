/* Blocks on a run's `news` and `ledger`, on a connection of its own, so that a broker need not
 * poll. It carries no data: what it misses, the poll that renews the lock finds. */
#pragma once

#include <stdbool.h>

struct watch;

/* `run` is borrowed, and `url` is valid. `on_change` comes once for each arming. It is urgent for
 * an entry of `news`, such as an announcement. */
struct watch *watch_new(const char *url, const char *run, void (*on_change)(void *arg, bool urgent),
                        void *arg);

/* Accepts NULL. Not for use inside `on_change`. */
void watch_free(struct watch *w);

/* Waits for entries after these IDs. Does nothing if it is armed already, or cannot be. */
void watch_arm(struct watch *w, const char *news_id, const char *ledger_id);

bool watch_is_armed(const struct watch *w);
