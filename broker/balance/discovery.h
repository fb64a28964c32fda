/* Follows the addresses of each base URL's host, on the event loop, and tells the balancer. A
 * lookup that finds none changes nothing, since the fault may be the name server's. */
#pragma once

#include "broker/balance/balancer.h"

struct discovery;

/* The pointers are borrowed. */
struct discovery *discovery_new(struct balancer *balancer, const json_t *base_urls,
                                void (*on_change)(void *arg), void *arg);

/* Accepts NULL. */
void discovery_free(struct discovery *d);
