/* The model server that a command talks to, from flags, endpoints.toml and the environment. */
#pragma once

#include "base/document.h"
#include "base/net/http.h"
#include "cli/common/flags.h"
#include "proto/settings.h"

enum { TARGET_FLAG_COUNT = 8 };

struct target {
    struct flag flags[TARGET_FLAG_COUNT + 1];

    /* After target_resolve. `model` may be NULL until target_reach. */
    const char *model;
    struct inference inference;
    const char **extra_headers; /* Ends with NULL. */
    char **headers;             /* Those, and the key's. */

    json_t *listed_models; /* Names, after target_reach. Empty if the server gave none. */

    /* Private. */
    const char *base_url, *endpoint, *endpoints_path;
    double timeout_seconds;
    struct flag_list header_flags;
    struct document endpoints;
    json_t *file_headers;
};

/* Clears `t`, and points its table of flags at it. */
void target_init(struct target *t);
void target_free(struct target *t);

/* Once the flags are parsed. Opens no connection. */
bool target_resolve(struct target *t, struct error *err);

/* Asks for the list of models, and picks one if none was named. Fails only if no server gives any
 * reply at all. Blocks. */
bool target_reach(struct target *t, struct error *err);

/* The first, if there are replicas. */
const char *target_url(const struct target *t);
