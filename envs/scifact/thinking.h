/* SciFact's `thinking` metric: whether the think block works with the abstract in the prompt. */
#pragma once

#include "envs/scoring/rubric.h"

/* In the user message, the numbered sentences follow this, one to a line. */
#define ABSTRACT_HEADING "\nAbstract:\n"

double reward_thinking(const struct attempt *attempt);
