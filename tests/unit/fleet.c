#include "tests/unit/fleet.h"

#include <inttypes.h>

#include "base/text.h"
#include "tests/unit/replies.h"
#include "tests/unit/test.h"

enum { TRIP_MS = 1, DAY_MS = 24 * 3600 * 1000, STEP_MS = 10 };

struct fleet fleet;

const struct service FLEET_SERVICE = {
    .kind = "scorer", .url = "http://service", .timeout_ms = 60000, .max_concurrent = 8};

struct transfer {
    struct http_transfer handle;
    struct list link;
    struct server *server;
    http_done_fn on_done;
    void *arg;
    bool is_work, needs_slot, was_accepted;
    uint64_t left_ms, deadline_ms;
    long status;
    char *body;
};

struct running_group {
    struct list link;
    struct group *group;
};

static struct {
    struct transport transport;
    struct list transfers;
    uint64_t wake_ms;
    struct rng rng;
    struct env_type type;
    struct list groups;
    size_t running;
    size_t aside;
} world;

static uint64_t now_ms(void)
{
    return fleet.now_ms;
}

static void generate(struct transfer *t, struct span body)
{
    const struct server *s = t->server;
    json_t *request = json_parse(body, &(struct error){0});
    assert_non_null(request);
    uint64_t limit = (uint64_t)json_integer_value(json_object_get(request, "max_tokens"));
    uint64_t prompt = FLEET_PROMPT_TOKENS * json_array_size(json_object_get(request, "messages"));
    json_decref(request);
    if (s->context && (s->context <= prompt || limit > s->context)) {
        t->status = 400;
        t->body = mem_strdup("This model's maximum context length is exceeded");
        return;
    }
    uint64_t wanted =
        fleet.min_tokens + rng_below(&world.rng, fleet.max_tokens - fleet.min_tokens + 1);
    if (fleet.long_odds && !rng_below(&world.rng, fleet.long_odds))
        wanted = fleet.long_tokens;
    uint64_t tokens = limit && limit < wanted ? limit : wanted;
    if (s->context && tokens > s->context - prompt)
        tokens = s->context - prompt;
    t->needs_slot = true;
    t->left_ms += tokens * s->token_ms;
    const char *ids = fleet.job.tokens && !s->omits_tokens
                          ? "\"prompt_token_ids\":[1],\"token_ids\":[2],"
                            "\"logprobs\":{\"content\":[{\"logprob\":-1}]},"
                          : "";
    t->body =
        mem_printf("{\"choices\":[{%s%s\"message\":" SAYS_HI ",\"finish_reason\":\"%s\"}],"
                   "\"usage\":{\"prompt_tokens\":%" PRIu64 ",\"completion_tokens\":%" PRIu64 "}}",
                   ids, s->is_sglang ? "\"matched_stop\":2," : "",
                   tokens < wanted ? "length" : "stop", prompt, tokens);
}

static void free_transfer(struct transfer *t)
{
    list_remove(&t->link);
    free(t->body);
    free(t);
}

static void cancel(struct http_transfer *handle)
{
    struct transfer *t = (struct transfer *)handle;
    t->server->abandoned += t->is_work;
    free_transfer(t);
}

static bool holds(struct span text, const char *part)
{
    return text_find(text, part, 0) != TEXT_NOT_FOUND;
}

static struct http_transfer *send_request(__attribute__((unused)) struct transport *transport,
                                          const struct http_request *request, http_done_fn on_done,
                                          void *arg)
{
    bool is_service = strcmp(request->url, FLEET_SERVICE.url) == 0;
    struct server *s =
        is_service ? &fleet.service : &fleet.replicas[request->url[strlen("http://r")] - '0'];
    struct transfer *t = mem_new(1, sizeof *t);
    *t = (struct transfer){.handle = {cancel},
                           .server = s,
                           .on_done = on_done,
                           .arg = arg,
                           .was_accepted = !s->is_down,
                           .left_ms = TRIP_MS,
                           .deadline_ms = fleet.now_ms + request->timeout_ms,
                           .status = 200};
    list_append(&world.transfers, &t->link);
    if (!request->body.data) {
        t->left_ms += s->listing_ms;
        t->body = mem_printf("{\"data\":[{\"max_model_len\":%" PRIu64 "}]}",
                             s->lists_context ? s->context : 0);
        return &t->handle;
    }
    t->is_work = !holds(request->body, "Hello");
    ++*(t->is_work ? &s->requests : &s->probes);
    if (t->is_work && !is_service) {
        buf_truncate(&fleet.last_request, 0);
        buf_add_span(&fleet.last_request, request->body);
    }
    if (s->status && (!s->only || holds(request->body, s->only)))
        t->status = s->status;
    if (t->status != 200 || is_service)
        t->body = mem_strdup(s->body ? s->body : "{}");
    else
        generate(t, request->body);
    return &t->handle;
}

static void wake(__attribute__((unused)) struct transport *t, uint64_t after_ms)
{
    world.wake_ms = fleet.now_ms + after_ms;
}

static void free_nothing(__attribute__((unused)) struct transport *t)
{
}

static void make_progress(void)
{
    unsigned busy[FLEET_MAX_REPLICAS] = {0};
    list_foreach (node, &world.transfers) {
        struct transfer *t = CONTAINER_OF(node, struct transfer, link);
        const struct server *s = t->server;
        if (!s->is_frozen && !s->is_down &&
            !(t->needs_slot && s->slots && busy[s - fleet.replicas]++ >= s->slots))
            t->left_ms -= t->left_ms < STEP_MS ? t->left_ms : STEP_MS;
    }
}

static bool deliver_one(void)
{
    list_foreach (node, &world.transfers) {
        struct transfer *t = CONTAINER_OF(node, struct transfer, link);
        if (t->left_ms && !t->server->is_down && fleet.now_ms < t->deadline_ms)
            continue;
        struct http_reply reply = {.status = t->status, .body = padded(span_of(t->body))};
        if (t->left_ms) {
            reply.status = 0;
            reply.failure = "no answer";
            reply.unreachable = t->server->is_down && !t->was_accepted;
            reply.timed_out = !t->server->is_down;
        }
        list_remove(node);
        t->on_done(t->arg, &reply);
        free((void *)reply.body.data);
        free_transfer(t);
        return true;
    }
    return false;
}

void fleet_pass(uint64_t ms)
{
    for (uint64_t end_ms = fleet.now_ms + ms; fleet.now_ms < end_ms;) {
        fleet.now_ms += STEP_MS;
        make_progress();
        while (deliver_one())
            continue;
        while (world.wake_ms <= fleet.now_ms)
            world.transport.on_wake(world.transport.arg);
    }
}

static void forget(struct running_group *g)
{
    world.running--;
    list_remove(&g->link);
    free(g);
}

static void on_done(void *arg, const struct group_result *result)
{
    forget(arg);
    fleet.outcomes[result->outcome]++;
    if (result->outcome != GROUP_SCORED)
        error_set(&fleet.reason, ERROR_FAILED, "%s", result->reason);
    for (size_t i = 0; result->outcome == GROUP_SCORED && i < result->count; i++) {
        fleet.truncated += stop_is_truncation(result->rollouts[i]->record.stop);
        fleet.last_version = result->rollouts[i]->record.last_version;
        fleet.reward += result->rollouts[i]->record.reward;
        fleet.output_tokens += result->rollouts[i]->record.output_tokens;
    }
}

struct group *fleet_start_group(void)
{
    struct running_group *g = mem_new(1, sizeof *g);
    world.running++;
    list_append(&world.groups, &g->link);
    return g->group = engine_start(fleet.engine, &fleet.job, FLEET_GROUP_SIZE, on_done, g);
}

void fleet_cancel_newest(void)
{
    struct running_group *g = (struct running_group *)world.groups.previous;
    engine_cancel(g->group);
    forget(g);
}

size_t fleet_running(void)
{
    return world.running;
}

bool fleet_is_ready(void)
{
    return upstreams_are_ready(engine_upstreams(fleet.engine));
}

void fleet_seed(uint64_t seed)
{
    struct upstreams *all = engine_upstreams(fleet.engine);
    world.rng.state = all->replicas.pool.jitter.state = all->replicas.pool.next = seed;
    upstreams_pool_of(all, &FLEET_SERVICE)->jitter.state = seed;
}

uint64_t fleet_run(unsigned count, unsigned width)
{
    uint64_t start_ms = fleet.now_ms;
    while (count || world.running) {
        for (; count && world.running < width && fleet_is_ready(); count--)
            fleet_start_group();
        fleet_pass(STEP_MS);
        if (fleet.now_ms - start_ms > DAY_MS)
            fail_msg("%zu groups never ended", count + world.running);
    }
    return fleet.now_ms - start_ms;
}

const char *fleet_cause(size_t replica)
{
    const struct health *h =
        &engine_upstreams(fleet.engine)->replicas.pool.upstreams[replica].health;
    return health_is_out(h) ? FAULTS[h->cause].name : "";
}

static void on_health_change(__attribute__((unused)) void *arg)
{
    size_t aside = 0;
    for (const struct upstream *u = NULL;
         (u = upstreams_next_aside(engine_upstreams(fleet.engine), u));)
        aside++;
    fleet.times_set_aside += aside > world.aside;
    world.aside = aside;
}

static void open_env(__attribute__((unused)) struct env *env,
                     __attribute__((unused)) struct fields *args)
{
}

void fleet_start(size_t replicas, const struct episode_type *episode)
{
    struct error err = {0};
    memset(&world, 0, sizeof world);
    world.transport = (struct transport){
        .now_ms = now_ms, .send = send_request, .wake = wake, .free = free_nothing};
    world.type = (struct env_type){.name = "test", .open = open_env, .episode = episode};
    list_init(&world.transfers);
    list_init(&world.groups);
    fleet = (struct fleet){
        .min_tokens = 50,
        .max_tokens = 150,
        .now_ms = DAY_MS,
        .inference = {.base_urls = json_array(),
                      .api_key_var = "ROLLQ_TEST_NO_KEY",
                      .timeout_ms = 1800000,
                      .max_retries = 5},
    };
    for (size_t i = 0; i < replicas; i++) {
        fleet.replicas[i].token_ms = 20;
        json_array_append_new(fleet.inference.base_urls, json_sprintf("http://r%zu/v1", i));
    }
    struct fields args = fields_of_json(NULL, "args", &err);
    fleet.job =
        (struct job){.env = env_open_type_take(&world.type, (struct document){0}, &args, "."),
                     .example = json_pack("{so}", "prompt", prompt_of("", span_of("question"))),
                     .max_turns = 5};
    fleet.engine = engine_new(&(struct engine_options){.inference = &fleet.inference,
                                                       .max_rollouts = 1024,
                                                       .outage_ms = 600000,
                                                       .outage_setting = "",
                                                       .transport = &world.transport,
                                                       .on_health_change = on_health_change},
                              &err);
    assert_non_null(fleet.engine);
    engine_set_policy(fleet.engine, 0, "m", NULL);
    fleet_seed(0);
}

int fleet_stop(__attribute__((unused)) void **state)
{
    engine_free(fleet.engine);
    list_foreach (node, &world.groups)
        free(node);
    env_free(fleet.job.env);
    json_decref(fleet.job.example);
    json_decref((json_t *)fleet.job.sampling);
    json_decref(fleet.inference.base_urls);
    buf_free(&fleet.last_request);
    return !list_empty(&world.transfers);
}
