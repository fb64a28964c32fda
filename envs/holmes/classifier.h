/* The zero-shot classifier that judges style: a server at a URL, or the same code in a host. */
#pragma once

#include "base/json.h"
#include "envs/remote/exchange.h"

/* In place of a URL: each process that scores starts its own. */
#define CLASSIFIER_HOSTED "hosted"

struct classifier {
    struct service server;
    struct host *host; /* If set, `server` is not used. */
};

/* Where one that was started by hand is looked for. */
const char *classifier_default_url(void);

/* `url` is borrowed, and may be CLASSIFIER_HOSTED. Starts nothing. */
struct classifier classifier_at(const char *url);
void classifier_free(struct classifier *c);

/* Classifies one sentence, or loads the model. Blocks. `*is_vacant` tells whether nothing listens
 * at its URL. */
bool classifier_check(struct classifier *c, bool *is_vacant, struct error *err);

/* As env_warm. */
bool classifier_warm(struct classifier *c, env_ready_fn on_ready, void *arg);

/* As a reward's `ask` and `read`, for the confidence that `text` is Holmesian. */
enum env_status classifier_ask(struct classifier *c, struct span text,
                               struct env_exchange *exchange);
enum env_status classifier_read(const struct classifier *c, struct env_exchange *exchange,
                                double *confidence, struct error *err);
