/* The life cycle of the engine and its groups. */
#include "worker/engine/engine_parts.h"
#include "worker/model/access.h"

void policy_set(struct policy *p, int64_t version, const char *model, const char *salt)
{
    free(p->model);
    free(p->cache_salt);
    p->version = version;
    p->model = model ? mem_strdup(model) : NULL;
    p->cache_salt = salt ? mem_strdup(salt) : NULL;
}

void engine_fill_slots(struct engine *engine)
{
    while (engine->active < engine->options.max_rollouts && !list_empty(&engine->waiting)) {
        struct runner *r = CONTAINER_OF(list_pop(&engine->waiting), struct runner, link);
        r->active = true;
        engine->active++;
        rollout_start(&r->rollout, &r->group->job, buf_span(&r->group->opening));
        runner_proceed(r);
    }
}

void group_move(struct group *g, struct endpoint *to)
{
    if (g->endpoint)
        g->endpoint->load -= g->size;
    g->endpoint = to;
    if (to)
        to->load += g->size;
}

static void halt_group(struct group *g)
{
    for (size_t i = 0; i < g->size; i++)
        runner_halt(&g->runners[i]);
    group_move(g, NULL);
    list_remove(&g->link);
}

static void free_group(struct group *g)
{
    for (size_t i = 0; i < g->size; i++) {
        rollout_free(&g->runners[i].rollout);
        free(g->runners[i].last_failure);
    }
    policy_set(&g->policy, 0, NULL, NULL);
    json_decref(g->job.example);
    buf_free(&g->opening);
    buf_free(&g->first.text);
    free(g->rollouts);
    free(g);
}

void group_end(struct group *g, enum group_outcome outcome, const char *reason)
{
    struct engine *engine = g->engine;
    halt_group(g);
    g->on_done(g->arg, &(struct group_result){outcome, reason, &g->job, g->rollouts, g->size,
                                              g->policy.version, g->policy.model, g->effort});
    free_group(g);
    engine_fill_slots(engine);
}

void engine_cancel(struct group *group)
{
    struct engine *engine = group->engine;
    halt_group(group);
    free_group(group);
    engine_fill_slots(engine);
}

static void unpark_all(void *arg)
{
    struct engine *engine = arg;
    /* A rollout may park again, or end its group, so take a list of our own. */
    struct list woken;
    list_init(&woken);
    for (struct list *node; (node = list_pop(&engine->parked));)
        list_append(&woken, node);
    for (struct list *node; (node = list_pop(&woken));)
        runner_proceed(CONTAINER_OF(node, struct runner, link));
    if (engine->options.on_health_change)
        engine->options.on_health_change(engine->options.arg);
}

static void on_verdict(void *arg)
{
    struct engine *engine = arg;
    timer_start(engine->unpark, 0, 0);
}

struct group *engine_start(struct engine *engine, const struct job *job, size_t size,
                           group_done_fn on_done, void *arg)
{
    struct group *g = mem_new(1, sizeof *g + size * sizeof g->runners[0]);
    g->engine = engine;
    g->job = *job;
    g->on_done = on_done;
    g->arg = arg;
    g->size = g->unscored = size;
    g->rollouts = mem_new(size, sizeof(struct rollout *));
    json_incref(job->example);
    request_write_opening(&g->opening, json_object_get(job->example, "prompt"), env_tools(job->env),
                          job->sampling, job->tokens);
    list_append(&engine->groups, &g->link);
    for (size_t i = 0; i < size; i++) {
        g->runners[i].group = g;
        g->rollouts[i] = &g->runners[i].rollout;
        list_append(&engine->waiting, &g->runners[i].link);
    }
    engine_fill_slots(engine);
    return g;
}

void engine_set_policy(struct engine *engine, int64_t version, const char *model,
                       const char *cache_salt)
{
    engine->policy.renamings += !engine->policy.model || strcmp(engine->policy.model, model) != 0;
    policy_set(&engine->policy, version, model, cache_salt);
    endpoints_set_model(engine->endpoints, model);
}

const struct endpoints *engine_endpoints(const struct engine *engine)
{
    return engine->endpoints;
}

struct engine *engine_new(const struct engine_options *options, struct error *err)
{
    const struct inference *inference = options->inference;
    char **headers = access_headers(inference->api_key_var, options->headers, err);
    if (!headers)
        return NULL;
    struct engine *engine = mem_new(1, sizeof *engine);
    engine->options = *options;
    engine->headers = headers;
    engine->http = http_client_new(inference->ca_file);
    engine->remotes = remotes_new(engine->http);
    engine->endpoints = endpoints_new(&(struct endpoints_options){
        inference->base_urls, engine->http, (const char *const *)headers, inference->timeout_ms,
        on_verdict, engine});
    engine->unpark = timer_new(unpark_all, engine);
    engine->jitter.state = rng_entropy();
    list_init(&engine->groups);
    list_init(&engine->waiting);
    list_init(&engine->parked);
    return engine;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    list_foreach (node, &engine->groups) {
        halt_group(CONTAINER_OF(node, struct group, link));
        free_group(CONTAINER_OF(node, struct group, link));
    }
    timer_free(engine->unpark);
    endpoints_free(engine->endpoints);
    remotes_free(engine->remotes);
    http_client_free(engine->http);
    policy_set(&engine->policy, 0, NULL, NULL);
    access_free_headers(engine->headers);
    free(engine);
}
