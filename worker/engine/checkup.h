/* The requests that find out how a pool's upstreams are.
 *
 * A suspect, and one that is aside, is probed. One whose requests take long is either sick or busy
 * with long generations, and only its peers can tell which:
 *  - It is silent if it does not even list its models, while a peer does.
 *  - It is slow if a request is overdue, it then loses a race with a peer over a short reply, and
 *    that peer then answers the overdue request in half the time it has had. A replica that is
 *    only full loses the race too, hence the last step. */
#pragma once

#include "worker/engine/pool.h"

struct checkups;

struct checkups *checkups_new(struct pool *pool);
void checkups_free(struct checkups *all);

void checkups_tick(struct checkups *all);
