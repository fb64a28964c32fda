/* What must hold for a rollout, whatever it has been told. */
#pragma once

#include "worker/engine/rollout.h"

/* Its next request to the model is valid JSON. */
void check_request(struct rollout *r);

/* Once it is settled, it gives a whole record. */
void check_record(const struct rollout *r, const struct job *job);
