#include "worker/metrics.h"

#include "base/metrics.h"
#include "proto/wire.h"

enum { LATENCY_SMOOTHING = 16 }; /* In replies. */

static const double LATENCY_BOUNDS[] = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1,   2.5,
                                        5,    10,    20,   40,  80,   160, 320, 640};

static struct {
    struct histogram latency;
    uint64_t retries, bad_token_replies, malformed_messages;
    uint64_t rollouts, input_tokens, output_tokens;
} meters = {.latency = {.bounds = LATENCY_BOUNDS, .bound_count = COUNT_OF(LATENCY_BOUNDS)}};

void meters_add_latency(struct endpoint *endpoint, uint64_t ms)
{
    histogram_add(&meters.latency, (double)ms / 1000);
    endpoint->latency_ms +=
        ((double)ms - endpoint->latency_ms) / (endpoint->latency_ms > 0 ? LATENCY_SMOOTHING : 1);
}

void meters_add_retry(void)
{
    meters.retries++;
}

void meters_add_bad_token_reply(void)
{
    meters.bad_token_replies++;
}

void meters_add_malformed_message(void)
{
    meters.malformed_messages++;
}

void meters_add_group(const struct group_result *group)
{
    for (size_t i = 0; group->outcome == GROUP_SCORED && i < group->count; i++) {
        meters.rollouts++;
        meters.input_tokens += group->rollouts[i]->record.input_tokens;
        meters.output_tokens += group->rollouts[i]->record.output_tokens;
    }
}

static void write_endpoints(struct buf *out, const struct endpoints *pool)
{
    double up = 0, down = 0, load = 0;
    const struct endpoint *e;
    for (size_t i = 0; pool && (e = endpoints_at(pool, i)); i++) {
        up += !e->down;
        down += e->down;
        load += (double)e->load;
    }
    metrics_describe(out, "endpoints", "gauge", "Inference servers, as this worker finds them.");
    metrics_sample(out, "endpoints", LABELS("state", "up"), up);
    metrics_sample(out, "endpoints", LABELS("state", "down"), down);
    metrics_gauge(out, "worker_assigned_rollouts",
                  "Rollouts of the groups that this worker has placed on an inference server.",
                  load);
}

void meters_write(struct buf *out, const struct endpoints *pool)
{
    metrics_histogram(out, "inference_latency_seconds",
                      "Time from sending a chat request to its whole, successful reply.",
                      &meters.latency);
    metrics_counter(out, "scored_rollouts_total", "Rollouts in groups that this worker scored.",
                    (double)meters.rollouts);
    metrics_describe(out, "tokens_total", "counter", "Tokens in groups that this worker scored.");
    metrics_sample(out, "tokens_total", LABELS("direction", "input"), (double)meters.input_tokens);
    metrics_sample(out, "tokens_total", LABELS("direction", "output"),
                   (double)meters.output_tokens);
    metrics_counter(out, "retries_total", "Requests that were made again after a failure.",
                    (double)meters.retries);
    metrics_counter(out, "bad_token_replies_total",
                    "Replies refused for unusable token ids or logprobs.",
                    (double)meters.bad_token_replies);
    metrics_counter(out, "malformed_messages_total", "ZeroMQ messages dropped as unreadable.",
                    (double)meters.malformed_messages);
    write_endpoints(out, pool);
}

void meters_report(struct buf *out, const struct endpoints *pool)
{
    const struct endpoint *e;
    for (size_t i = 0; pool && i < WIRE_MAX_REPORTED && (e = endpoints_at(pool, i)); i++)
        wire_add_endpoint(
            out, &(struct wire_endpoint){e->down, e->load, e->answers, (uint64_t)e->latency_ms});
}
