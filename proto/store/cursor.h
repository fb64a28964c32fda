/* How far the schedule has been drawn, as the run's `cursor` hash holds it. */
#pragma once

#include "proto/settings.h"

struct cursor {
    int64_t drawn[SETTINGS_MAX_SOURCES]; /* By training source. */
    /* By kind. Round r belongs to step r * interval, and takes up `size` positions. */
    int64_t position[SOURCE_KINDS];
};
