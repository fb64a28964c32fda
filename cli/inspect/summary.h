/* Where a run stands, as `rollq status` and the end of a run show it. */
#pragma once

#include "base/net/redis.h"

/* On standard output: a few lines of text, or one JSON object. */
bool summary_print(struct redis *redis, const char *run, bool as_json, struct error *err);
