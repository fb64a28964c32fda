/* The rollouts on one replica, in a tool or not. */
#pragma once

/* What a replica is given before anything is known of it. */
enum { FIRST_LIMIT = 32 };

struct traffic {
    double placed;
    double group;       /* The size of the last that was placed. */
    double peak, ended; /* In the last second. */
};
