/* The style reward: a zero-shot classifier's confidence that the pondering is Holmesian. */
#pragma once

#include "envs/holmes/classifier.h"
#include "envs/scoring/rubric.h"

/* `classifier` must outlive the reward. */
struct reward style_reward(const char *name, double weight, struct classifier *classifier);
