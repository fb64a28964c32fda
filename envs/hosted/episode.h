/* An episode that lives in a host. A group's are all in one process, which scores them together. */
#pragma once

#include "envs/episode.h"
#include "envs/hosted/host.h"

/* The state of a hosted environment begins with this. */
struct hosted_episodes {
    struct host *host;
    json_t *metric_names;
    json_int_t last_id;
};

extern const struct episode_type HOSTED_EPISODE;
