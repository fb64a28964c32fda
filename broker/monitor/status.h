/* The JSON that the status page polls. It is private to the page, and may change with it. */
#pragma once

#include "broker/monitor/broker_state.h"
#include "broker/monitor/follower.h"

/* Without `with_text` it has no reasons or error messages, which may quote a model or data. */
json_t *status_describe(const struct follower *f, const struct broker_state *state, bool with_text);
