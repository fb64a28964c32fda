/* Takes the run for a dispatcher: at the start, as a standby, and whenever the hold was lost. */
#pragma once

#include "broker/process/dispatcher.h"

/* Starts as {0}, with `dispatcher` set. */
struct claim {
    struct dispatcher *dispatcher;
    struct error failure; /* Why this broker cannot go on. */
    uint64_t next_try_ms;
};

/* Does nothing while the run is held. Returns false once `failure` is set: the run is gone, the
 * socket cannot be opened, or Redis has stayed away for too long. */
bool claim_tick(struct claim *c, uint64_t now_ms);
