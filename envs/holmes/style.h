/* The style reward: a zero-shot classifier's confidence that the pondering is Holmesian. */
#pragma once

#include "envs/scoring/rubric.h"

/* Where `./run classifier` listens. */
#define CLASSIFIER_DEFAULT_URL "http://127.0.0.1:8090"

struct service classifier_at(const char *url);

/* `classifier` must outlive the reward. */
struct reward style_reward(const char *name, double weight, struct service *classifier);

/* Classifies one sentence. Blocks. */
bool classifier_check(struct service *classifier, struct error *err);
