#include "tests/unit/fleet.h"

#include <inttypes.h>

#include "base/text.h"
#include "tests/unit/replies.h"
#include "tests/unit/test.h"

enum { TRIP_MS = 1, DAY_MS = 24 * 3600 * 1000, STEP_MS = 10 };

struct fleet fleet;

const struct service FLEET_SERVICE = {
    .kind = "scorer", .url = "http://service", .timeout_ms = 60000, .max_concurrent = 8};

struct http_transfer {
    struct list link;
    struct server *server;
    http_done_fn on_done;
    void *arg;
    bool is_work, needs_slot;
    uint64_t left_ms, deadline_ms;
    long status;
    char *body;
};

static struct {
    struct transport transport;
    struct list transfers;
    uint64_t wake_ms;
    struct rng rng;
    struct env_type type;
    unsigned running;
    size_t aside;
} world;

static uint64_t now_ms(void)
{
    return fleet.now_ms;
}

static void generate(struct http_transfer *t, struct span body)
{
    const struct server *s = t->server;
    json_t *request = json_parse(body, &(struct error){0});
    assert_non_null(request);
    uint64_t limit = (uint64_t)json_integer_value(json_object_get(request, "max_tokens"));
    json_decref(request);
    if (s->context && (s->context <= FLEET_PROMPT_TOKENS || limit > s->context)) {
        t->status = 400;
        t->body = mem_strdup("This model's maximum context length is exceeded");
        return;
    }
    uint64_t wanted =
        fleet.min_tokens + rng_below(&world.rng, fleet.max_tokens - fleet.min_tokens + 1);
    uint64_t tokens = limit && limit < wanted ? limit : wanted;
    if (s->context && tokens > s->context - FLEET_PROMPT_TOKENS)
        tokens = s->context - FLEET_PROMPT_TOKENS;
    t->needs_slot = true;
    t->left_ms += tokens * s->token_ms;
    t->body = mem_printf("{\"choices\":[{\"message\":" SAYS_HI ",\"finish_reason\":\"%s\"}],"
                         "\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%" PRIu64 "}}",
                         tokens < wanted ? "length" : "stop", FLEET_PROMPT_TOKENS, tokens);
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
    struct http_transfer *t = mem_new(1, sizeof *t);
    *t = (struct http_transfer){.server = s,
                                .on_done = on_done,
                                .arg = arg,
                                .left_ms = TRIP_MS,
                                .deadline_ms = fleet.now_ms + request->timeout_ms,
                                .status = 200};
    list_append(&world.transfers, &t->link);
    if (!request->body.data) {
        t->body = mem_printf("{\"data\":[{\"max_model_len\":%" PRIu64 "}]}",
                             s->lists_context ? s->context : 0);
        return t;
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
    return t;
}

static void free_transfer(struct http_transfer *t)
{
    list_remove(&t->link);
    free(t->body);
    free(t);
}

static void cancel(struct http_transfer *t)
{
    t->server->abandoned += t->is_work;
    free_transfer(t);
}

static void wake(__attribute__((unused)) struct transport *t, uint64_t after_ms)
{
    world.wake_ms = fleet.now_ms + after_ms;
}

static void free_nothing(__attribute__((unused)) struct transport *t)
{
}

static void make_progress(struct server *s)
{
    unsigned busy = 0;
    list_foreach (node, &world.transfers) {
        struct http_transfer *t = (struct http_transfer *)node;
        if (t->server == s && !s->is_frozen && !s->is_down &&
            !(t->needs_slot && s->slots && busy++ >= s->slots))
            t->left_ms -= t->left_ms < STEP_MS ? t->left_ms : STEP_MS;
    }
}

static bool deliver_one(void)
{
    list_foreach (node, &world.transfers) {
        struct http_transfer *t = (struct http_transfer *)node;
        if (t->left_ms && !t->server->is_down && fleet.now_ms < t->deadline_ms)
            continue;
        struct http_reply reply = {.status = t->status, .body = padded(span_of(t->body))};
        if (t->left_ms) {
            reply.status = 0;
            reply.failure = "no answer";
            reply.unreachable = t->server->is_down;
            reply.timed_out = !reply.unreachable;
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
        for (size_t i = 0; i < FLEET_MAX_REPLICAS; i++)
            make_progress(&fleet.replicas[i]);
        make_progress(&fleet.service);
        while (deliver_one())
            continue;
        while (world.wake_ms <= fleet.now_ms)
            world.transport.on_wake(world.transport.arg);
    }
}

static void on_done(__attribute__((unused)) void *arg, const struct group_result *result)
{
    world.running--;
    fleet.outcomes[result->outcome]++;
    if (result->outcome != GROUP_SCORED)
        error_set(&fleet.reason, ERROR_FAILED, "%s", result->reason);
    for (size_t i = 0; result->outcome == GROUP_SCORED && i < result->count; i++) {
        fleet.truncated += stop_is_truncation(result->rollouts[i]->record.stop);
        fleet.reward += result->rollouts[i]->record.reward;
    }
}

struct group *fleet_start_group(void)
{
    world.running++;
    return engine_start(fleet.engine, &fleet.job, FLEET_GROUP_SIZE, on_done, NULL);
}

uint64_t fleet_run(unsigned count, unsigned width)
{
    uint64_t start_ms = fleet.now_ms;
    while (count || world.running) {
        /* As a worker does, which offers no credit otherwise. */
        for (;
             count && world.running < width && upstreams_are_ready(engine_upstreams(fleet.engine));
             count--)
            fleet_start_group();
        fleet_pass(STEP_MS);
        if (fleet.now_ms - start_ms > DAY_MS)
            fail_msg("%u groups never ended", count + world.running);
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
    world.transport = (struct transport){.now_ms = now_ms,
                                         .send = send_request,
                                         .cancel = cancel,
                                         .wake = wake,
                                         .free = free_nothing};
    world.type = (struct env_type){.name = "test", .open = open_env, .episode = episode};
    list_init(&world.transfers);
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
}

int fleet_stop(__attribute__((unused)) void **state)
{
    engine_free(fleet.engine);
    env_free(fleet.job.env);
    json_decref(fleet.job.example);
    json_decref((json_t *)fleet.job.sampling);
    json_decref(fleet.inference.base_urls);
    buf_free(&fleet.last_request);
    return !list_empty(&world.transfers);
}
