/* The call that gets a runner one reply of the model's: its chat requests and their errands. */
#pragma once

#include "worker/engine/call.h"

extern const struct call_type TURN_CALL;
