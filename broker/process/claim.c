#include "broker/process/claim.h"

#include <inttypes.h>

#include "base/log.h"

enum { CLAIM_RETRY_MS = 200 };

static void on_claimed(void *arg, struct claim_answer *answer)
{
    struct claim *c = arg;
    const char *run = c->dispatcher->options.settings->name;
    switch (answer->verdict) {
    case CLAIM_TAKEN:
        if (!c->dispatcher->standing_by)
            log_info("another broker holds the run \"%s\"; standing by to take over", run);
        dispatcher_stand_by(c->dispatcher);
        break;
    case CLAIM_AMENDED:
        error_set(&c->failure, ERROR_INVALID,
                  "the run \"%s\" has been amended since this broker started; start it again with "
                  "the amended run file",
                  run);
        break;
    case CLAIM_GONE:
        error_set(&c->failure, ERROR_FAILED,
                  "the run \"%s\" is gone from Redis; unless it was deleted, Redis has lost what "
                  "it acknowledged: turn on `appendonly yes`, and start the run again",
                  run);
        break;
    case CLAIM_WON:
        if (answer->rewound)
            log_info("the run was rewound to step %" PRId64, answer->state.header.restart_step);
        if (answer->lost_writes)
            log_error("Redis came back without writes that it had acknowledged (at least %" PRId64
                      "). The run goes on from what is left, but a step that the trainer has read "
                      "may be filled again. `appendfsync always` prevents this on one server",
                      answer->lost_writes);
        dispatcher_load(c->dispatcher, &answer->state, &c->failure);
        break;
    }
}

static bool give_up(struct claim *c, const struct error *why)
{
    return error_fail(&c->failure, "giving up after %g s (outage_seconds under [broker]): %s",
                      (double)c->dispatcher->owner.settings->outage_ms / 1000, why->text);
}

bool claim_tick(struct claim *c, uint64_t now_ms)
{
    struct owner *owner = &c->dispatcher->owner;
    uint64_t outage_ms = owner->settings->outage_ms;
    if (owner->refusing_ms > outage_ms)
        return give_up(c, &owner->refusal);
    if (c->failure.kind || owner->held)
        return !c->failure.kind;
    if (now_ms >= c->next_try_ms && owner_claim(owner, on_claimed, c))
        c->next_try_ms = now_ms + CLAIM_RETRY_MS;
    return !owner->trouble.kind || now_ms - owner->heard_ms <= outage_ms ||
           give_up(c, &owner->trouble);
}
