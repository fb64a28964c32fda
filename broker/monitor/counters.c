#include "broker/monitor/counters.h"

#include <math.h>

static const double STALENESS_BOUNDS[] = {0, 1, 2, 3, 4, 6, 8, 12, 16, 32};

void counters_begin(struct counters *c, const struct settings *settings)
{
    *c = (struct counters){
        .settings = settings,
        .staleness = {.bounds = STALENESS_BOUNDS, .bound_count = COUNT_OF(STALENESS_BOUNDS)},
    };
}

void counters_take_entry(struct counters *c, const struct ledger_entry *entry)
{
    if (entry->marker || entry->source >= c->settings->source_count)
        return;
    struct source_counters *source = &c->sources[entry->source];
    source->outcomes[entry->outcome]++;
    source->rollouts += ledger_sum_rewards(entry->rewards, &source->reward);
    if (entry->index >= 0 && c->settings->paced)
        histogram_add(&c->staleness, (double)(entry->step - 1 - entry->version));
}

static void write_sources(const struct counters *c, struct buf *out)
{
    const struct settings *s = c->settings;
    metrics_describe(out, "groups_total", "counter", "Tasks that ended, by their outcome.");
    for (size_t i = 0; i < s->source_count; i++)
        for (int outcome = 0; !s->sources[i].retired && outcome < OUTCOMES; outcome++)
            metrics_sample(out, "groups_total",
                           LABELS("env", s->sources[i].name, "kind",
                                  SOURCE_KIND_NAMES[s->sources[i].kind], "outcome",
                                  OUTCOME_NAMES[outcome]),
                           (double)c->sources[i].outcomes[outcome]);
    metrics_describe(out, "reward", "summary", "Rewards of scored rollouts, delivered or not.");
    for (size_t i = 0; i < s->source_count; i++) {
        if (s->sources[i].retired)
            continue;
        const char *const *labels =
            LABELS("env", s->sources[i].name, "kind", SOURCE_KIND_NAMES[s->sources[i].kind]);
        metrics_sample(out, "reward_sum", labels, c->sources[i].reward);
        metrics_sample(out, "reward_count", labels, (double)c->sources[i].rollouts);
    }
}

static void write_pools(const struct curriculum *c, struct buf *out)
{
    metrics_describe(out, "pool_examples", "gauge", "Examples set aside as too easy or too hard.");
    for (size_t i = 0; i < c->settings->source_count; i++)
        for (int pool = POOL_EASY; c->scores.of[i] && pool < POOLS; pool++)
            metrics_sample(out, "pool_examples",
                           LABELS("env", c->settings->sources[i].name, "pool", POOL_NAMES[pool]),
                           (double)c->counts[i][pool]);
}

static void write_position(const struct settings *s, const struct scheduler_view *view,
                           struct buf *out)
{
    metrics_gauge(out, "step", "The last full step.",
                  (double)settings_full_step(s, view->delivered));
    metrics_gauge(out, "max_steps", "The step at which the run ends.", (double)s->max_steps);
    metrics_gauge(out, "policy_version", "The announced version, or -1 while one is awaited.",
                  (double)view->version);
}

static void write_replicas(const struct balancer *balancer, struct buf *out)
{
    static const char *const METRICS[][2] = {
        {"replica_rollouts", "Rollouts on the replica that have not ended."},
        {"replica_limit", "Rollouts from which on the replica gets no further group."},
    };
    for (size_t m = 0; m < COUNT_OF(METRICS); m++) {
        metrics_describe(out, METRICS[m][0], "gauge", METRICS[m][1]);
        for (size_t number = 1; number <= balancer->count; number++) {
            const struct replica *r = balancer_find(balancer, number);
            if (!r)
                continue;
            /* One URL may be listed twice. */
            char *url = balancer_name(r), *label = mem_printf("%zu", number);
            metrics_sample(out, METRICS[m][0], LABELS("replica", label, "url", url),
                           m ? ceil(balancer_limit(r)) : r->traffic.placed);
            free(label);
            free(url);
        }
    }
}

void counters_write(const struct counters *c, const struct broker_state *state, struct buf *out)
{
    const struct scheduler_view *view = &state->view;
    metrics_gauge(
        out, "demand_rollouts",
        "Rollouts that run, or are ready and would fit the replicas. Scale workers on it.",
        (double)view->demand_rollouts);
    metrics_gauge(out, "running_rollouts", "Rollouts of admitted tasks that have not ended.",
                  (double)view->running_rollouts);
    metrics_gauge(out, "workers", "Workers that have joined.", (double)view->workers);
    metrics_gauge(out, "broker_active", "1 if this broker holds the run, otherwise 0.",
                  broker_state_is_active(state));
    metrics_describe(out, "waiting", "gauge", "1 for what the run is waiting for, if anything.");
    for (enum wait wait = WAIT_TRAINER; wait <= WAIT_REDIS; wait++)
        metrics_sample(out, "waiting", LABELS("for", wait_key(wait)), view->wait == wait);
    metrics_describe(out, "bottleneck", "gauge", "1 for what keeps the run from starting more.");
    for (enum bottleneck b = BOTTLENECK_TRAINER; b < BOTTLENECKS; b++)
        metrics_sample(out, "bottleneck", LABELS("at", bottleneck_key(b)), view->bottleneck == b);
    if (state->role == ROLE_SERVING)
        write_replicas(state->balancer, out);
    metrics_describe(out, "upstream_set_aside", "gauge",
                     "1 for each replica or service that a worker has set aside, with the cause.");
    for (size_t i = 0; i < json_array_size(state->set_aside); i++) {
        const json_t *u = json_array_get(state->set_aside, i);
        metrics_sample(out, "upstream_set_aside",
                       LABELS("kind", json_text_at(u, "kind"), "url", json_text_at(u, "url"),
                              "cause", json_text_at(u, "cause")),
                       1);
    }
    metrics_describe(out, "finding", "gauge",
                     "1 for each sign that the model may not be learning.");
    for (size_t i = 0; i < json_array_size(state->findings); i++) {
        const json_t *f = json_array_get(state->findings, i);
        metrics_sample(out, "finding",
                       LABELS("env", json_text_at(f, "env"), "kind", json_text_at(f, "kind"),
                              "finding", json_text_at(f, "finding")),
                       1);
    }
    if (broker_state_is_active(state))
        write_position(c->settings, view, out);
    write_sources(c, out);
    if (state->curriculum)
        write_pools(state->curriculum, out);
    metrics_histogram(out, "staleness_steps", "Steps by which a delivered group's weights lagged.",
                      &c->staleness);
    metrics_counter(out, "malformed_messages_total", "ZeroMQ messages dropped as unreadable.",
                    state->pool ? (double)worker_pool_malformed(state->pool) : 0);
}

void counters_write_totals(const struct follower *f, struct buf *out)
{
    metrics_describe(out, "run_tokens_total", "counter", "Tokens in the run's scored groups.");
    metrics_sample(out, "run_tokens_total", LABELS("direction", "input"),
                   run_total(f->totals, "input_tokens"));
    metrics_sample(out, "run_tokens_total", LABELS("direction", "output"),
                   run_total(f->totals, "output_tokens"));
    metrics_counter(out, "run_retries_total", "Requests made again, in the run's ended tasks.",
                    run_total(f->totals, "retries"));
    metrics_counter(out, "run_bad_token_replies_total",
                    "Replies with unusable token ids or logprobs, in the run's ended tasks.",
                    run_total(f->totals, "bad_token_replies"));
}
