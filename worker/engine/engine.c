#include "worker/engine/engine.h"

#include "base/net/loop.h"
#include "worker/model/access.h"

enum { TICK_MS = 50, MAX_RESTARTS = 16, CLOSING_MS = 60000, LAST_CLOSING_MS = 5000 };

struct engine {
    struct engine_options options;
    char **headers;
    struct upstreams upstreams;
    struct policy policy;
    struct totals own_totals;
    struct list groups;
    struct list due;     /* Groups whose phase is over. */
    struct list waiting; /* Members, for a slot. */
    size_t active;
    bool is_filling;
    uint64_t next_tick_ms, last_ms; /* The latter, once it is winding down. */
};

struct member {
    struct runner runner;
    struct list link;
    bool has_slot;
};

struct group {
    struct runner_group shared;
    struct engine *engine;
    struct list link;
    enum { GENERATING, SCORING, CLOSING } phase;
    size_t size, unfinished; /* The latter, in this phase. */
    enum group_outcome outcome;
    char *reason;
    unsigned restarts;
    bool will_restart; /* After this closing. */
    void *env_memory;
    group_done_fn on_done;
    void *arg;
    struct rollout **rollouts;
    struct episode **episodes;
    struct member members[];
};

static void fill_slots(struct engine *engine)
{
    /* A rollout may stop as it starts. */
    if (engine->is_filling)
        return;
    engine->is_filling = true;
    while (engine->active < engine->options.max_rollouts && !list_empty(&engine->waiting)) {
        struct member *m = CONTAINER_OF(list_pop(&engine->waiting), struct member, link);
        struct runner_group *shared = m->runner.group;
        struct error why;
        m->has_slot = true;
        engine->active++;
        rollout_start(&m->runner.rollout, &shared->job, buf_span(&shared->opening),
                      &((struct group *)shared)->env_memory, &why);
        runner_proceed(&m->runner, why.text);
    }
    engine->is_filling = false;
}

static void halt(struct engine *engine, struct member *m)
{
    runner_halt(&m->runner);
    list_remove(&m->link);
    engine->active -= m->has_slot;
    m->has_slot = false;
}

static void halt_all(struct group *g)
{
    for (size_t i = 0; i < g->size; i++)
        halt(g->engine, &g->members[i]);
    placement_move(&g->shared.placement, NULL);
}

/* The next phase begins from the loop, so that no callback runs inside another. */
static void end_phase(struct group *g)
{
    struct transport *transport = g->engine->options.transport;
    halt_all(g);
    g->unfinished = 0;
    list_remove(&g->link);
    list_append(&g->engine->due, &g->link);
    transport->wake(transport, 0);
}

struct group_progress engine_progress(const struct group *g)
{
    return (struct group_progress){g->phase == GENERATING ? g->unfinished : 0,
                                   replica_number(g->shared.placement.upstream)};
}

static void report_progress(const struct group *g)
{
    if (g->engine->options.on_progress && g->phase == GENERATING)
        g->engine->options.on_progress(g->arg, engine_progress(g));
}

static void on_move(struct placement *p)
{
    report_progress((struct group *)CONTAINER_OF(p, struct runner_group, placement));
}

static void on_rest(struct runner *r, enum group_outcome outcome, const char *reason)
{
    struct group *g = (struct group *)r->group;
    bool has_failed = outcome != GROUP_SCORED && g->phase != CLOSING;
    if (has_failed) {
        g->outcome = outcome;
        g->reason = mem_strdup(reason);
    }
    halt(g->engine, (struct member *)r);
    if (has_failed || --g->unfinished == 0)
        end_phase(g);
    report_progress(g);
    fill_slots(g->engine);
}

static void score(struct group *g)
{
    g->phase = SCORING;
    g->unfinished = g->size;
    for (size_t i = 0; i < g->size && g->unfinished; i++) {
        struct error why;
        rollout_score(g->rollouts[i], g->episodes, g->size, i, &why);
        runner_proceed(&g->members[i].runner, why.text);
    }
}

static void close_group(struct group *g)
{
    halt_all(g);
    list_remove(&g->link);
    list_append(&g->engine->groups, &g->link);
    g->phase = CLOSING;
    g->unfinished = g->size;
    for (size_t i = 0; i < g->size; i++) {
        rollout_close(g->rollouts[i]);
        runner_proceed(&g->members[i].runner, NULL);
    }
}

static void free_group(struct group *g)
{
    halt_all(g);
    list_remove(&g->link);
    for (size_t i = 0; i < g->size; i++)
        rollout_free(g->rollouts[i]);
    json_decref(g->shared.job.example);
    runner_group_free(&g->shared);
    free(g->reason);
    free(g->env_memory);
    free((void *)g->rollouts);
    free((void *)g->episodes);
    free(g);
}

static void generate(struct group *g)
{
    g->phase = GENERATING;
    g->unfinished = g->size;
    list_append(&g->engine->groups, &g->link);
    placement_move(&g->shared.placement,
                   replicas_choose(&g->engine->upstreams.replicas, g->shared.job.replica));
    if (g->restarts || replica_number(g->shared.placement.upstream) != g->shared.job.replica)
        report_progress(g);
    for (size_t i = 0; i < g->size; i++) {
        g->members[i].runner = (struct runner){.group = &g->shared, .member = i};
        list_append(&g->engine->waiting, &g->members[i].link);
    }
    fill_slots(g->engine);
}

/* It takes the newest policy, as nothing that was sampled is kept. */
static void restart(struct group *g)
{
    for (size_t i = 0; i < g->size; i++)
        rollout_free(g->rollouts[i]);
    policy_set(&g->shared.policy, 0, NULL, NULL);
    buf_free(&g->shared.first.text);
    free(g->reason);
    g->reason = NULL;
    g->outcome = GROUP_SCORED;
    g->will_restart = false;
    g->shared.segment_bytes = 0;
    g->shared.effort.retries++;
    g->shared.totals->effort.retries++;
    generate(g);
}

static void settle(struct group *g)
{
    struct error why;
    for (size_t i = 0; i < g->size && g->outcome == GROUP_SCORED; i++) {
        if (!rollout_settle(g->rollouts[i], &why)) {
            g->outcome = GROUP_ERROR;
            g->reason = mem_strdup(why.text);
        }
    }
}

static void begin_next_phase(struct group *g)
{
    const struct runner_group *shared = &g->shared;
    if (g->will_restart) {
        restart(g);
    } else if (g->phase == CLOSING) {
        free_group(g);
    } else if (g->outcome == GROUP_LOST && g->restarts++ < MAX_RESTARTS) {
        g->will_restart = true;
        close_group(g);
    } else if (g->phase == GENERATING && g->outcome == GROUP_SCORED) {
        list_append(&g->engine->groups, &g->link);
        score(g);
    } else {
        settle(g);
        g->on_done(g->arg, &(struct group_result){g->outcome, g->reason, &shared->job, g->rollouts,
                                                  g->size, shared->policy.version,
                                                  shared->policy.model, shared->effort});
        close_group(g);
    }
}

static void tick_group(struct group *g)
{
    const uint64_t *limits_ms = g->shared.job.limits.stage_ms;
    if (g->phase == CLOSING || limits_ms[STAGE_SETUP] || limits_ms[STAGE_ROLLOUT] ||
        limits_ms[STAGE_SCORING])
        for (size_t i = 0; i < g->size; i++)
            runner_tick(&g->members[i].runner);
}

/* A group that ends frees slots, whose new rollouts may end other groups at once. */
static void tick_groups(struct engine *engine)
{
    engine->is_filling = true;
    list_foreach (node, &engine->groups)
        tick_group(CONTAINER_OF(node, struct group, link));
    engine->is_filling = false;
    fill_slots(engine);
}

static void on_wake(void *arg)
{
    struct engine *engine = arg;
    struct transport *transport = engine->options.transport;
    uint64_t now_ms = transport->now_ms();
    if (now_ms >= engine->next_tick_ms) {
        engine->next_tick_ms = now_ms + TICK_MS;
        upstreams_tick(&engine->upstreams);
        tick_groups(engine);
    }
    for (struct list *node; (node = list_pop(&engine->due));)
        begin_next_phase(CONTAINER_OF(node, struct group, link));
    transport->wake(transport, engine->next_tick_ms - now_ms);
}

struct group *engine_start(struct engine *engine, const struct job *job, size_t size,
                           group_done_fn on_done, void *arg)
{
    struct group *g = mem_new(1, sizeof *g + size * sizeof g->members[0]);
    g->shared = (struct runner_group){
        .upstreams = &engine->upstreams,
        .live_policy = &engine->policy,
        .totals = engine->options.totals,
        .job = *job,
        .placement = {.weight = size, .on_move = on_move, .was_assigned = job->replica},
        .on_rest = on_rest};
    g->shared.job.limits.stage_ms[STAGE_CLOSING] = CLOSING_MS;
    g->engine = engine;
    g->on_done = on_done;
    g->arg = arg;
    g->size = size;
    g->rollouts = mem_new(size, sizeof(struct rollout *));
    g->episodes = mem_new(size, sizeof(struct episode *));
    json_incref(job->example);
    if (!job->completion)
        request_write_opening(&g->shared.opening, json_object_get(job->example, "prompt"),
                              env_tools(job->env), job->sampling, job->tokens);
    for (size_t i = 0; i < size; i++) {
        g->rollouts[i] = &g->members[i].runner.rollout;
        g->episodes[i] = &g->rollouts[i]->episode;
    }
    generate(g);
    return g;
}

void engine_cancel(struct group *group)
{
    if (!group->will_restart)
        close_group(group);
    group->will_restart = false;
}

void engine_set_policy(struct engine *engine, int64_t version, const char *model,
                       const char *cache_salt)
{
    bool is_renamed = !engine->policy.model || strcmp(engine->policy.model, model) != 0;
    if (version != engine->policy.version)
        replicas_note_new_version(&engine->upstreams.replicas);
    policy_set(&engine->policy, version, model, cache_salt);
    engine->policy.renamings += is_renamed;
    replicas_set_model(&engine->upstreams.replicas, engine->policy.model, is_renamed);
}

void engine_expect_weights(struct engine *engine, const char *base_model, struct weights weights)
{
    engine->upstreams.replicas.naming.base_model = base_model;
    engine->upstreams.replicas.weights = weights;
}

void engine_trust_model(struct engine *engine)
{
    engine->upstreams.replicas.pool.can_pass[FAULT_NOT_FOUND] = true;
}

struct upstreams *engine_upstreams(struct engine *engine)
{
    return &engine->upstreams;
}

struct engine *engine_new(const struct engine_options *options, struct error *err)
{
    const struct inference *inference = options->inference;
    char **headers = access_headers(inference->api_key_var, options->headers, err);
    if (!headers)
        return NULL;
    struct engine *engine = mem_new(1, sizeof *engine);
    struct transport *transport =
        options->transport ? options->transport : transport_new(inference->ca_file);
    engine->options = *options;
    engine->options.transport = transport;
    engine->options.totals = options->totals ? options->totals : &engine->own_totals;
    engine->headers = headers;
    upstreams_init(&engine->upstreams, inference, (const char *const *)headers,
                   &(struct pool_options){transport, inference->max_retries, options->outage_ms,
                                          options->outage_setting,
                                          &engine->options.totals->effort.retries,
                                          options->on_health_change, options->arg});
    list_init(&engine->groups);
    list_init(&engine->due);
    list_init(&engine->waiting);
    transport->on_wake = on_wake;
    transport->arg = engine;
    transport->wake(transport, 0);
    return engine;
}

static struct group *pop_group(struct engine *engine)
{
    struct list *node = list_pop(list_empty(&engine->due) ? &engine->groups : &engine->due);
    return node ? CONTAINER_OF(node, struct group, link) : NULL;
}

void engine_wind_down(struct engine *engine)
{
    struct list open;
    list_init(&open);
    struct list *lists[] = {&engine->due, &engine->groups};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        list_foreach (node, lists[i]) {
            struct group *g = CONTAINER_OF(node, struct group, link);
            g->will_restart = false;
            if (g->phase != CLOSING) {
                halt_all(g);
                list_remove(node);
                list_append(&open, node);
            }
        }
    }
    while (!list_empty(&open))
        close_group(CONTAINER_OF(open.next, struct group, link));
    if (!engine->last_ms)
        engine->last_ms = engine->options.transport->now_ms() + LAST_CLOSING_MS;
}

bool engine_has_wound_down(const struct engine *engine)
{
    return (list_empty(&engine->due) && list_empty(&engine->groups)) ||
           engine->options.transport->now_ms() >= engine->last_ms;
}

void engine_finish(struct engine *engine)
{
    if (!engine)
        return;
    engine_wind_down(engine);
    while (!engine_has_wound_down(engine))
        loop_run_once();
    engine_free(engine);
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    engine_wind_down(engine);
    for (struct group *g; (g = pop_group(engine));)
        free_group(g);
    upstreams_free(&engine->upstreams);
    engine->options.transport->free(engine->options.transport);
    policy_set(&engine->policy, 0, NULL, NULL);
    access_free_headers(engine->headers);
    free(engine);
}
