/* Which weights a reply must come from. A trainer labels each replica "rollq-ID-GENERATION-VERSION"
 * as it loads them, and a restart loses the label. */
#pragma once

#include "worker/model/reply.h"

struct weights {
    char prefix[64]; /* The label up to its version; empty if the trainer sets none. */
    uint64_t version;
};

struct weights weights_labelled(const char *run_id, uint64_t generation, uint64_t version);

static inline bool weights_are_labelled(const struct weights *w)
{
    return w->prefix[0];
}

/* Whether these weights, or later ones, sampled all of `reply`. If not, `why` says what did. */
bool weights_sampled(const struct weights *w, const struct reply *reply, struct error *why);

/* Whether a reply from `w` would do for `wanted`. */
bool weights_include(const struct weights *w, const struct weights *wanted);
