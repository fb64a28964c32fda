/* The bodies that /v1/chat/completions answers with. */
#pragma once

#include "base/rng.h"
#include "sim/chat_request.h"
#include "sim/settings.h"

/* Fails, with nothing written, if the request overflows the context. */
bool completion_write(struct buf *out, const struct sim_settings *settings,
                      const struct chat_request *r, struct rng *rng, struct error *err);

void completion_write_error(struct buf *out, enum sim_dialect dialect, unsigned status,
                            const char *message);
