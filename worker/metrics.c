#include "worker/metrics.h"

#include "base/metrics.h"

static const double LATENCY_BOUNDS[] = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1,   2.5,
                                        5,    10,    20,   40,  80,   160, 320, 640};

static struct {
    struct totals engine;
    uint64_t malformed_messages, rollouts, input_tokens, output_tokens;
} counts = {.engine.latency = {.bounds = LATENCY_BOUNDS, .bound_count = COUNT_OF(LATENCY_BOUNDS)}};

struct totals *worker_metrics_totals(void)
{
    return &counts.engine;
}

void worker_metrics_add_malformed_message(void)
{
    counts.malformed_messages++;
}

void worker_metrics_add_group(const struct group_result *group)
{
    for (size_t i = 0; group->outcome == GROUP_SCORED && i < group->count; i++) {
        counts.rollouts++;
        counts.input_tokens += group->rollouts[i]->record.input_tokens;
        counts.output_tokens += group->rollouts[i]->record.output_tokens;
    }
}

static void write_upstreams(struct buf *out, const struct upstreams *all)
{
    metrics_describe(
        out, "upstream_set_aside", "gauge",
        "1 for each replica or service that gets no work from this worker, with the cause.");
    for (const struct upstream *u = NULL; (u = upstreams_next_aside(all, u));)
        metrics_sample(
            out, "upstream_set_aside",
            LABELS("kind", u->pool->kind, "url", u->url, "cause", FAULTS[u->health.cause].name), 1);
    double up = 0, down = 0, load = 0;
    for (size_t i = 0; all && i < all->replicas.pool.count; i++) {
        const struct upstream *u = &all->replicas.pool.upstreams[i];
        up += !u->left_ms && !health_is_out(&u->health);
        down += !u->left_ms && health_is_out(&u->health);
        load += (double)u->load;
    }
    metrics_describe(out, "endpoints", "gauge", "Inference servers, as this worker finds them.");
    metrics_sample(out, "endpoints", LABELS("state", "up"), up);
    metrics_sample(out, "endpoints", LABELS("state", "down"), down);
    metrics_gauge(out, "worker_assigned_rollouts",
                  "Rollouts of the groups that this worker has placed on an inference server.",
                  load);
}

void worker_metrics_write(struct buf *out, const struct upstreams *all)
{
    metrics_histogram(out, "inference_latency_seconds",
                      "Time from sending a chat request to its whole, successful reply.",
                      &counts.engine.latency);
    metrics_counter(out, "scored_rollouts_total", "Rollouts in groups that this worker scored.",
                    (double)counts.rollouts);
    metrics_describe(out, "tokens_total", "counter", "Tokens in groups that this worker scored.");
    metrics_sample(out, "tokens_total", LABELS("direction", "input"), (double)counts.input_tokens);
    metrics_sample(out, "tokens_total", LABELS("direction", "output"),
                   (double)counts.output_tokens);
    metrics_counter(out, "retries_total", "Requests that were made again after a failure.",
                    (double)counts.engine.effort.retries);
    metrics_counter(out, "bad_token_replies_total",
                    "Replies refused for unusable token ids or logprobs.",
                    (double)counts.engine.effort.bad_token_replies);
    metrics_counter(out, "malformed_messages_total", "ZeroMQ messages dropped as unreadable.",
                    (double)counts.malformed_messages);
    write_upstreams(out, all);
}
