/* How far the schedule has been drawn, as the run's `cursor` hash holds it. */
#pragma once

#include "base/net/resp.h"
#include "proto/settings.h"

struct cursor {
    /* By training source. The first two are draw numbers: where it began, and the next. */
    int64_t first[SETTINGS_MAX_SOURCES], drawn[SETTINGS_MAX_SOURCES];
    int64_t skipped[SETTINGS_MAX_SOURCES];   /* Draws of an example that was in a pool. */
    int64_t mix_start[SETTINGS_MAX_SOURCES]; /* Its other draws before the latest amendment. */
    /* By kind. Round r belongs to step r * interval, and takes up `size` positions. */
    int64_t position[SOURCE_KINDS];
};

/* For this folder. A counter that was never stored is -1. */
struct cursor cursor_parse(const redisReply *hash);

/* The hash's fields: all of them, or those that admitting a task can change. */
json_t *cursor_fields(const struct cursor *cursor, const struct settings *s, bool whole);
