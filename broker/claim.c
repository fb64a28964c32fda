/* Taking the run: at the start, as a standby, and after anything that makes the broker forget. */
#include <inttypes.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "broker/broker_parts.h"

enum { CLAIM_RETRY_MS = 200, BEATS_PER_LEASE = 8, MAX_BEAT_MS = 1000 };

uint64_t broker_beat_ms(const struct broker *b)
{
    uint64_t ms = b->settings->lease_ms / BEATS_PER_LEASE;
    return ms < MAX_BEAT_MS ? ms : MAX_BEAT_MS;
}

static bool open_pool(struct broker *b)
{
    const struct broker_options *options = b->options;
    b->pool = worker_pool_open(
        &(struct worker_pool_options){.address = options->address,
                                      .keys = options->keys,
                                      .welcome = {.type = WIRE_WELCOME,
                                                  .name = span_of(b->settings->name),
                                                  .session = b->seen.session,
                                                  .text = span_of(redis_location(b->redis)),
                                                  .beat_ms = broker_beat_ms(b),
                                                  .run_id = span_of(b->settings->run_id)},
                                      .on_news = broker_on_news,
                                      .arg = b},
        b->err);
    if (!b->pool)
        return false;
    b->progress.join_command = worker_pool_join_command(b->pool);
    if (!options->quiet_address)
        log_info("serving the run \"%s\" at %s", b->settings->name, worker_pool_address(b->pool));
    return true;
}

static void stand_by(struct broker *b)
{
    if (!b->standing_by)
        log_info("another broker holds the run \"%s\"; standing by to take over",
                 b->settings->name);
    b->standing_by = true;
    worker_pool_free(b->pool);
    b->pool = NULL;
}

static void compare_with_memory(struct broker *b, const struct snapshot *found)
{
    int64_t lost = snapshot_shortfall(found, &b->seen);
    if (found->generation > b->seen.generation && b->seen.session)
        log_info("the run was rewound to step %" PRId64, found->restart_step);
    b->seen = *found;
    if (!lost)
        return;
    log_error("Redis came back without writes that it had acknowledged (at least %" PRId64
              "). The run goes "
              "on from what is left, but a step that the trainer has read may be filled again. "
              "`appendfsync always` prevents this on one server",
              lost);
    struct resp_command command = broker_operation(b, "report_loss");
    resp_add_int(&command, lost);
    broker_call(b, &command, broker_on_acknowledged);
}

static void on_claimed(void *arg, const redisReply *reply)
{
    struct broker *b = arg;
    if (!broker_accept_reply(b, reply))
        return;
    if (span_is(resp_span(reply), "taken")) {
        stand_by(b);
        return;
    }
    struct snapshot found = snapshot_read(reply);
    if (!resp_count(reply)) {
        error_set(
            b->err, ERROR_FAILED,
            "the run \"%s\" is gone from Redis; unless it was deleted, Redis has lost what it "
            "acknowledged: turn on `appendonly yes`, and start the run again",
            b->settings->name);
        broker_finish(b, BROKER_BROKEN);
        return;
    }
    compare_with_memory(b, &found);
    b->standing_by = false;
    b->phase = LOADED;
    struct scheduler_effects effects = broker_effects(b);
    b->scheduler = snapshot_restore(reply, b->settings, &effects, clock_ms());
    if (b->pool || open_pool(b))
        broker_poll(b);
    else
        broker_finish(b, BROKER_BROKEN);
}

static void on_last_entry(void *arg, const redisReply *reply)
{
    struct broker *b = arg;
    b->quiet = --b->calls_pending == 0;
    b->seen.ledger_id_lost = reply && !resp_is_error(reply) && !resp_count(reply);
}

static void claim(struct broker *b)
{
    /* Workers may already have made up the ledger's length with results that they held. */
    if (b->seen.ledger_length) {
        struct resp_command lookup = RESP("XRANGE", store_key(b->settings->name, "ledger").text,
                                          b->seen.ledger_id, b->seen.ledger_id);
        broker_call(b, &lookup, on_last_entry);
    }
    struct resp_command command = broker_operation(b, "claim");
    broker_add_lock_time(&command, b);
    /* Starting a broker is how a user resumes a run that has ended. Taking over is not. */
    resp_add_int(&command, !b->asked_before);
    resp_add_text(&command, b->settings->run_id);
    store_add_tuning(&command, b->settings);
    b->asked_before = true;
    broker_call(b, &command, on_claimed);
}

void broker_seek_run(struct broker *b, uint64_t now_ms)
{
    if (redis_ready(b->redis) && !b->calls_pending && now_ms >= b->next_claim_ms) {
        b->next_claim_ms = now_ms + CLAIM_RETRY_MS;
        claim(b);
    }
    if (!b->redis_trouble.kind)
        return;
    b->view.wait = WAIT_REDIS;
    b->view.trouble = b->redis_trouble.text;
    progress_show(&b->progress, &b->view, NULL, now_ms);
    if (now_ms - b->redis_heard_ms > b->settings->outage_ms) {
        error_set(b->err, ERROR_FAILED, "giving up after %g s (outage_seconds under [broker]): %s",
                  (double)b->settings->outage_ms / 1000, b->redis_trouble.text);
        broker_finish(b, BROKER_BROKEN);
    }
}
