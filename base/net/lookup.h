/* A host's addresses, found on another thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct lookup;

/* The addresses are those of IPv4 if there are any, so that no machine is there twice. `failure`
 * is NULL unless there are none. */
typedef void (*lookup_done_fn)(void *arg, const char *const *addresses, size_t count,
                               const char *failure);

/* `on_done` is called once, later, unless the lookup is cancelled first. Returns NULL for a
 * name that no host can have. */
struct lookup *lookup_start(const char *host, lookup_done_fn on_done, void *arg);

/* Accepts NULL. */
void lookup_cancel(struct lookup *lookup);

/* False if the kernel has no IPv6, so that [::] has to be served as 0.0.0.0. */
bool lookup_has_ipv6(void);
