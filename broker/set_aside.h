/* The upstreams that any worker has set aside, as a list of {kind, url, cause, why}. */
#pragma once

#include "base/json.h"

/* Adds the entries of one worker's report whose URL is new, up to WIRE_MAX_SET_ASIDE in all. */
void set_aside_merge(json_t *list, struct span report);

/* Appends its part of the progress line, if it has one. */
void set_aside_describe(const json_t *list, struct buf *line);
