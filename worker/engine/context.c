#include "worker/engine/context.h"

#include <inttypes.h>

/* Servers stop a few tokens short of the context. */
enum { SLACK_TOKENS = 8 };

static bool is_near(uint64_t a, uint64_t b)
{
    return a <= b + SLACK_TOKENS && b <= a + SLACK_TOKENS;
}

void context_note_answer(struct upstream *u, struct extent extent)
{
    if (extent.output > u->reach.output)
        u->reach.output = extent.output;
    if (extent.total > u->reach.total)
        u->reach.total = extent.total;
}

/* What it managed before may be from before a restart. */
void context_note_cut(struct upstream *u, struct extent cut)
{
    u->reach = u->cut = cut;
}

bool context_is_shorter(const struct upstream *u)
{
    pool_foreach (peer, u->pool)
        if (u->context && peer->context > u->context)
            return true;
    return false;
}

bool context_is_outgrown(const struct upstream *u, uint64_t stated)
{
    uint64_t listed = u->context ? u->context : stated;
    pool_foreach (peer, u->pool)
        if (peer != u && (peer->context > listed || peer->reach.total > stated + SLACK_TOKENS))
            return true;
    return false;
}

/* Both lengths must be passed, since either may be what the whole fleet is limited by. */
static bool is_outreached(const struct upstream *u, struct extent cut)
{
    pool_foreach (peer, u->pool)
        if (peer != u && peer->reach.output > cut.output + SLACK_TOKENS &&
            peer->reach.total > cut.total + SLACK_TOKENS)
            return true;
    return false;
}

bool context_rules_out(struct upstream *u, struct extent cut)
{
    if (!is_outreached(u, cut) && !(is_near(u->context, cut.total) && context_is_shorter(u)))
        return false;
    struct error why;
    error_set(&why, ERROR_FAILED,
              "it cut a reply off at %" PRIu64 " tokens with the prompt, and a peer goes further",
              cut.total);
    upstream_report(
        u, (struct health_event){HEALTH_OUTDONE, .fault = FAULT_CUT, .reply_ms = u->slowest_ms},
        why.text);
    return true;
}

static bool would_cut_too(const struct upstream *peer, struct extent cut)
{
    return (peer->context && peer->context <= cut.total + SLACK_TOKENS) ||
           (peer->cut.total &&
            (is_near(peer->cut.total, cut.total) || peer->cut.output == cut.output));
}

bool context_needs_witness(const struct upstream *u, struct extent cut)
{
    pool_foreach (peer, u->pool)
        if (peer != u && !health_is_out(&peer->health) && !would_cut_too(peer, cut))
            return true;
    return false;
}
