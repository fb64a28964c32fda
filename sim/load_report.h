/* The body of /metrics, in the names of the server that is simulated. */
#pragma once

#include "sim/batch.h"
#include "sim/settings.h"

void load_report_write(struct buf *out, const struct sim_settings *settings, const struct batch *b);
