/* What a group's rewards say about each of its rollouts. */
#pragma once

#include "worker/engine/rollout.h"

/* Reward minus the group's mean; with `scaled`, divided by the group's standard deviation. Equal
 * rewards give exactly 0. */
void advantage_assign(struct rollout *const *rollouts, size_t count, bool scaled);

/* Why the group teaches nothing: "all right", "all wrong" or "all unparsable". NULL otherwise. */
const char *advantage_uniformity(struct rollout *const *rollouts, size_t count);
