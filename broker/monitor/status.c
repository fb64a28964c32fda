#include "broker/monitor/status.h"

#include <math.h>

#include "base/net/loop.h"
#include "proto/store/store.h"

enum { MAX_SHOWN_WORKERS = 256 };

struct census {
    bool with_text;
    json_t *workers;
    int64_t capacity;
    size_t endpoint_count;
    struct endpoint_census {
        json_int_t reports, down, answers;
        double weighted_latency_ms; /* Times answers. */
    } endpoints[WIRE_MAX_REPLICAS];
};

static void count_endpoint(struct endpoint_census *sum, const struct wire_endpoint *e)
{
    /* The casts keep the sums of any numbers that a worker sends from overflowing. */
    sum->reports++;
    sum->down += e->state == ENDPOINT_DOWN;
    sum->answers += (uint32_t)e->answers;
    sum->weighted_latency_ms += (double)(uint32_t)e->latency_ms * (uint32_t)e->answers;
}

static void count_worker(void *arg, const struct member *worker, struct span report)
{
    struct census *c = arg;
    struct wire_endpoint e;
    for (size_t i = 0; i < c->endpoint_count && wire_record_at(report, i, &e); i++)
        count_endpoint(&c->endpoints[i], &e);
    int64_t capacity = worker->credit ? worker->capacity : 0;
    c->capacity += capacity;
    if (json_array_size(c->workers) == MAX_SHOWN_WORKERS)
        return;
    const char *upstream = worker->lacks_service ? "service" : "inference";
    const char *trouble = worker->trouble == TROUBLE_UPSTREAM ? upstream : "redis";
    json_array_append_new(c->workers,
                          json_pack("{ss sI sI ss? ss?}", "name", worker->name, "load",
                                    (json_int_t)worker->load, "credit", (json_int_t)capacity,
                                    "trouble", worker->trouble ? trouble : NULL, "text",
                                    c->with_text ? worker->trouble_text : NULL));
}

static json_t *describe_load(const struct replica *r)
{
    const struct load *load = &r->by_load.last;
    return r->basis == BASIS_LOAD ? json_pack("{sf sf sf}", "running", load->running, "waiting",
                                              load->waiting, "kv_usage", load->kv_usage)
                                  : json_null();
}

static json_t *describe_endpoints(const struct census *c, const struct balancer *balancer)
{
    json_t *list = json_array();
    for (size_t i = 0; i < c->endpoint_count; i++) {
        const struct replica *r = balancer_find(balancer, i + 1);
        if (!r)
            continue;
        const struct endpoint_census *e = &c->endpoints[i];
        char *url = balancer_name(r);
        double latency_ms = e->answers ? e->weighted_latency_ms / (double)e->answers : 0;
        json_array_append_new(
            list, json_pack("{ss sI sI sI sI sI sI so}", "url", url, "reports", e->reports, "down",
                            e->down, "load", (json_int_t)r->traffic.placed, "limit",
                            (json_int_t)ceil(balancer_limit(r)), "answers", e->answers,
                            "latency_ms", (json_int_t)latency_ms, "server", describe_load(r)));
        free(url);
    }
    return list;
}

static json_t *describe_pool(const struct broker_state *state, bool with_text)
{
    struct census *c = mem_new(1, sizeof *c);
    c->with_text = with_text;
    c->workers = json_array();
    c->endpoint_count = state->balancer->count;
    if (state->role == ROLE_SERVING)
        worker_pool_visit(state->pool, count_worker, c);
    json_t *pool =
        json_pack("{ss? sI sI so so}", "join_command",
                  state->pool ? worker_pool_join_command(state->pool) : NULL, "count",
                  (json_int_t)state->view.workers, "capacity", (json_int_t)c->capacity, "workers",
                  c->workers, "endpoints", describe_endpoints(c, state->balancer));
    json_t *set_aside = state->set_aside ? json_deep_copy(state->set_aside) : json_array();
    for (size_t i = 0; !with_text && i < json_array_size(set_aside); i++)
        json_object_set_new(json_array_get(set_aside, i), "why", json_null());
    json_object_set_new(pool, "set_aside", set_aside);
    free(c);
    return pool;
}

static json_t *describe_run(const struct follower *f, bool with_text)
{
    const struct settings *s = f->settings;
    const struct run_header *h = &f->run;
    json_t *run = run_header_json(h);
    json_object_update_new(
        run, json_pack("{ss ss ss? ss? sb sI sI sI sI ss}", "name", s->name, "model", s->model,
                       "state", h->phase ? RUN_PHASE_NAMES[h->phase] : NULL, "reason",
                       h->phase && with_text ? h->reason : NULL, "paced", s->paced, "start_step",
                       (json_int_t)s->start_step, "max_steps", (json_int_t)s->max_steps,
                       "groups_per_step", (json_int_t)s->groups_per_step, "group_size",
                       (json_int_t)s->sources[0].group_size, "policy_key",
                       store_shown_keys(s->name).policy));
    return run;
}

/* Oldest first: milliseconds ago, and the rollouts and output tokens until then. */
static json_t *describe_samples(const struct follower *f)
{
    json_t *list = json_array();
    uint64_t now_ms = clock_ms();
    size_t first = f->sample_count > FOLLOWER_SAMPLES ? f->sample_count - FOLLOWER_SAMPLES : 0;
    for (size_t i = first; i < f->sample_count; i++) {
        const struct throughput_sample *s = &f->samples[i % FOLLOWER_SAMPLES];
        json_array_append_new(list,
                              json_pack("[III]", (json_int_t)(now_ms - s->ms),
                                        (json_int_t)s->rollouts, (json_int_t)s->output_tokens));
    }
    return list;
}

json_t *status_describe(const struct follower *f, const struct broker_state *state, bool with_text)
{
    static const char *const ROLE_NAMES[] = {"starting", "standby", "serving", "ended"};
    const struct scheduler_view *view = &state->view;
    return json_pack(
        "{so ss ss ss ss? sf sf sI sI sO? so so sb so so so so}", "run", describe_run(f, with_text),
        "role", ROLE_NAMES[state->role], "wait", wait_key(view->wait), "bottleneck",
        bottleneck_key(view->bottleneck), "trouble", with_text ? view->trouble : NULL, "rate",
        state->rate, "seconds_left", state->seconds_left, "running",
        (json_int_t)view->running_rollouts, "ready", (json_int_t)view->ready_rollouts, "totals",
        f->totals, "samples", describe_samples(f), "pool", describe_pool(state, with_text),
        "caught_up", f->caught_up, "curves", history_curves(f->history), "training",
        history_groups(f->history, true), "evaluation", history_groups(f->history, false),
        "failures", history_failures(f->history, with_text));
}
