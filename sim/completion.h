/* The bodies that /v1/chat/completions answers with. */
#pragma once

#include "base/rng.h"
#include "sim/chat_request.h"
#include "sim/settings.h"

struct completion_plan {
    int64_t tokens; /* The reply's length with any beginning in the prompt, unless the answer needs
                       more or a limit cuts it. */
    bool is_aborted;
    size_t sampled; /* When it was aborted. */
};

/* The most tokens that a reply may have. Fails if the request overflows the context. */
bool completion_limit(const struct sim_settings *settings, const struct chat_request *r,
                      size_t prompt_tokens, size_t *limit, struct error *err);

/* Fails, with nothing written, if the request overflows the context. */
bool completion_write(struct buf *out, const struct sim_settings *settings,
                      const struct chat_request *r, struct completion_plan plan, struct rng *rng,
                      struct error *err);

void completion_write_error(struct buf *out, enum sim_dialect dialect, unsigned status,
                            const char *message);
