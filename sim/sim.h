/* A simulated OpenAI-compatible server, for tests, load and faults.
 *
 * Unlike vLLM, it checks no key, keeps the slot of a request whose client has gone, and has no
 * `derender`, so an aborted turn with tools is sampled again. */
#pragma once

#include "base/error.h"
#include "sim/settings.h"

struct sim;

/* Serves on the event loop. `settings` must outlive the result. */
struct sim *sim_new(const struct sim_settings *settings, struct error *err);

/* Drops the replies that are still being delayed. */
void sim_free(struct sim *sim);

/* Without the "/v1". */
const char *sim_url(const struct sim *sim);
