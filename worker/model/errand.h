/* A request that a turn needs beside the chat request itself. */
#pragma once

#include "base/json.h"
#include "worker/model/fault.h"

/* What only some servers can do. */
enum ability {
    ABILITY_NONE,
    ABILITY_TOKEN_INPUT,
    ABILITY_PARSING, /* Of ids into a message. */
    ABILITY_DETOKENIZING,
    ABILITY_COUNT,
};

struct turn;

struct errand {
    const char *path; /* As url_join takes it. */
    enum ability needs;

    /* `chat` is the body of the turn's chat request. Without this, that is sent. */
    void (*write)(const struct turn *t, const char *model, struct span chat, struct buf *out);

    /* Sets the turn's next errand, unless the answer is of no use. `answer` is padded. */
    enum fault (*take)(struct turn *t, struct span answer, struct error *why);

    /* With `needs`: goes on without it. */
    enum fault (*skip)(struct turn *t, struct error *why);
};
