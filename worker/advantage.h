/* What a group's rewards say about each of its rollouts. */
#pragma once

#include "proto/store/ledger.h"
#include "worker/engine/rollout.h"

/* Whether they differ by no more than rounding could make them, as 0.1 + 0.2 and 0.3 do. */
bool advantage_are_equal(double a, double b);

/* Reward minus the group's mean; with `scaled`, divided by the group's standard deviation. Equal
 * rewards give exactly 0. */
void advantage_assign(struct rollout *const *rollouts, size_t count, bool scaled);

/* Why the group teaches nothing, or ENDING_DELIVERED. */
enum ending advantage_uniformity(struct rollout *const *rollouts, size_t count);
