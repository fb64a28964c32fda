/* What this process has done since it started, for /metrics. Like the log, there is one. */
#pragma once

#include "worker/engine/engine.h"

/* An inference server has answered a request for a turn with status 200. */
void meters_add_latency(struct endpoint *endpoint, uint64_t ms);

void meters_add_retry(void);
void meters_add_bad_token_reply(void);
void meters_add_malformed_message(void);
void meters_add_group(const struct group_result *group);

/* `pool` may be NULL. */
void meters_write(struct buf *out, const struct endpoints *pool);

/* The `report` of a STATUS message. */
void meters_report(struct buf *out, const struct endpoints *pool);
