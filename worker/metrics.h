/* What this process has done since it started, for /metrics. Like the log, there is one. */
#pragma once

#include "worker/engine/engine.h"

/* For the engine to count in. */
struct totals *worker_metrics_totals(void);

void worker_metrics_add_malformed_message(void);
void worker_metrics_add_group(const struct group_result *group);

/* `all` may be NULL. */
void worker_metrics_write(struct buf *out, const struct upstreams *all);
