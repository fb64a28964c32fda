#include "sim/sim.h"

#include <inttypes.h>
#include <math.h>

#include "base/list.h"
#include "base/net/httpd.h"
#include "base/net/loop.h"
#include "sim/completion.h"
#include "sim/load_report.h"
#include "sim/tokenizer.h"
#include "sim/words.h"

enum {
    MAX_REQUEST_BYTES = 64 << 20,
    MAX_REPLY_TOKENS = 1000000,
    MAX_STEPS_AT_ONCE = 1000,
    MAX_DRAWS = 100000
};

struct sim {
    const struct sim_settings *settings;
    struct httpd *server;
    struct rng rng;
    struct list jobs;
    struct batch batch;
    struct timer *stepper;
    double stepped_ms;
    enum { NOT_PAUSED, PAUSED_TO_ABORT, PAUSED_TO_KEEP } pause;
};

/* The reply is written only when it is due: thousands that waited would take gigabytes. */
struct job {
    struct sim *sim;
    struct httpd_request *http;
    struct chat_request request;
    struct rng rng;
    struct timer *timer;
    struct list link;
    struct completion_plan plan;
    struct sequence sequence;
};

static void reply_error(const struct sim *sim, struct httpd_request *http, unsigned status,
                        const char *message)
{
    struct buf body = {0};
    completion_write_error(&body, sim->settings->dialect, status, message);
    httpd_reply(http, status, "application/json", &body);
}

static void job_free(struct job *job)
{
    list_remove(&job->link);
    free(job->sequence.prompt.items);
    timer_free(job->timer);
    chat_request_free(&job->request);
    free(job);
}

static void finish(struct job *job)
{
    struct buf body = {0};
    struct error err = {0};
    if (completion_write(&body, job->sim->settings, &job->request, job->plan, &job->rng, &err))
        httpd_reply(job->http, 200, "application/json", &body);
    else
        reply_error(job->sim, job->http, 400, err.text);
    job_free(job);
}

static void on_sequence_end(struct sequence *s)
{
    struct job *job = CONTAINER_OF(s, struct job, sequence);
    job->plan.is_aborted = s->sampled < s->length;
    job->plan.sampled = s->sampled;
    finish(job);
}

static bool is_idle(const struct sim *sim)
{
    return sim->pause || !(sim->batch.running_count + sim->batch.waiting_count);
}

/* A timer is late and coarse, so the steps are counted on the clock. */
static void step(void *arg)
{
    struct sim *sim = arg;
    double now_ms = (double)clock_ms(), token_ms = sim->settings->token_ms;
    sim->stepped_ms = fmax(sim->stepped_ms, now_ms - MAX_STEPS_AT_ONCE * token_ms);
    while (sim->stepped_ms + token_ms <= now_ms && !is_idle(sim)) {
        sim->stepped_ms += token_ms;
        batch_step(&sim->batch);
    }
    if (is_idle(sim))
        timer_stop(sim->stepper);
}

static void wake(struct sim *sim)
{
    uint64_t tick_ms = (uint64_t)ceil(sim->settings->token_ms);
    sim->stepped_ms = (double)clock_ms();
    timer_start(sim->stepper, tick_ms, tick_ms);
}

static void enqueue(struct job *job)
{
    struct sim *sim = job->sim;
    const struct chat_request *r = &job->request;
    struct sequence *s = &job->sequence;
    struct error err = {0};
    s->prompt = tokens_in_blocks(r->messages, r->tools, words_hash(r->cache_salt));
    if (r->begun) {
        struct prompt_block *last = &s->prompt.items[s->prompt.count - 1];
        *last = (struct prompt_block){rng_next(&sim->rng), last->tokens + r->begun};
        s->prompt.tokens += r->begun;
    }
    if (!completion_limit(sim->settings, r, s->prompt.tokens, &s->length, &err)) {
        finish(job);
        return;
    }
    size_t left = (size_t)job->plan.tokens - r->begun;
    s->length = left < s->length ? left : s->length;
    if (is_idle(sim))
        wake(sim);
    batch_add(&sim->batch, s);
    /* vLLM counts as waiting only what it has failed to start. */
    if (!sim->pause)
        batch_admit(&sim->batch);
}

static void arrive(void *arg)
{
    struct job *job = arg;
    if (job->sim->pause == PAUSED_TO_ABORT) {
        reply_error(job->sim, job->http, 503, "Generation is paused.");
        job_free(job);
    } else if (job->sim->settings->token_ms) {
        enqueue(job);
    } else {
        finish(job);
    }
}

/* Log-normal, by Box and Muller. */
static int64_t length_of(const struct sim_settings *s, struct rng *rng)
{
    if (!s->length_sigma)
        return s->reply_tokens;
    double radius = sqrt(-2 * log(1 - rng_unit(rng))),
           normal = radius * cos(2 * M_PI * rng_unit(rng));
    double length = (double)s->reply_tokens * exp(s->length_sigma * normal);
    return (int64_t)fmin(ceil(length), MAX_REPLY_TOKENS);
}

/* Drawn among those that go beyond what has begun, so that an abort leaves lengths as they are. */
static int64_t length_beyond(const struct sim_settings *s, int64_t begun, struct rng *rng)
{
    int64_t length = length_of(s, rng);
    for (int i = 0; length <= begun && s->length_sigma && i < MAX_DRAWS; i++)
        length = length_of(s, rng);
    return length > begun ? length : begun + 1;
}

static uint64_t delay_ms_of(struct sim *sim, const struct chat_request *r)
{
    const struct sim_settings *s = sim->settings;
    double delay_ms = s->delay_ms + s->jitter_ms * rng_unit(&sim->rng);
    /* By the prompt alone, so that it is slow on every turn, retry and server. */
    bool slow =
        s->slow_share > 0 && rng_unit(&(struct rng){words_hash(r->first_question)}) < s->slow_share;
    return (uint64_t)(slow ? delay_ms * s->slow_factor : delay_ms);
}

static uint64_t seed_of(struct sim *sim, const struct chat_request *r)
{
    if (!r->repeatable)
        return rng_next(&sim->rng);
    uint64_t seeds = rng_mix((uint64_t)sim->settings->seed) + (uint64_t)r->seed;
    return rng_mix(rng_mix(seeds) + r->turn) ^ words_hash(r->question);
}

static void complete_chat(struct sim *sim, struct httpd_request *http)
{
    static const unsigned FAULTS[] = {500, 503, 429};
    if (rng_unit(&sim->rng) < sim->settings->error_rate) {
        reply_error(sim, http, FAULTS[rng_below(&sim->rng, COUNT_OF(FAULTS))], "simulated fault");
        return;
    }
    struct job *job = mem_new(1, sizeof *job);
    *job = (struct job){.sim = sim, .http = http};
    list_append(&sim->jobs, &job->link);
    struct error err = {0};
    if (!chat_request_read(&job->request, http->body, sim->settings->dialect == SIM_VLLM, &err)) {
        reply_error(sim, http, 400, err.text);
        job_free(job);
        return;
    }
    job->rng.state = seed_of(sim, &job->request);
    job->plan.tokens = length_beyond(sim->settings, (int64_t)job->request.begun, &job->rng);
    uint64_t delay_ms = delay_ms_of(sim, &job->request);
    if (delay_ms) {
        job->timer = timer_new(arrive, job);
        timer_start(job->timer, delay_ms, 0);
    } else {
        arrive(job);
    }
}

static void answer(struct sim *sim, struct httpd_request *http,
                   bool (*write)(struct buf *, struct span, struct error *))
{
    struct buf body = {0};
    struct error err = {0};
    if (write(&body, http->body, &err))
        httpd_reply(http, 200, "application/json", &body);
    else
        reply_error(sim, http, 400, err.text);
}

static void tokenize(struct sim *sim, struct httpd_request *http)
{
    answer(sim, http, tokenizer_write_ids);
}

static void detokenize(struct sim *sim, struct httpd_request *http)
{
    answer(sim, http, tokenizer_write_text);
}

static void list_models(struct sim *sim, struct httpd_request *http)
{
    struct buf body = {0};
    buf_add_text(&body, "{\"object\":\"list\",\"data\":[{\"id\":");
    json_write_string(&body, span_of(sim->settings->model));
    if (sim->settings->context_tokens && sim->settings->dialect != SIM_OPENAI)
        buf_printf(&body, ",\"max_model_len\":%" PRId64, sim->settings->context_tokens);
    buf_add_text(&body, ",\"object\":\"model\",\"created\":0,\"owned_by\":\"rollq\"}]}");
    httpd_reply(http, 200, "application/json", &body);
}

static void report_health(struct sim *sim, struct httpd_request *http)
{
    (void)sim;
    httpd_reply_text(http, 200, "ok\n");
}

static void report_load(struct sim *sim, struct httpd_request *http)
{
    struct buf body = {0};
    load_report_write(&body, sim->settings, &sim->batch);
    httpd_reply(http, 200, "text/plain; version=0.0.4", &body);
}

static void report_state(struct httpd_request *http, const char *state)
{
    struct buf body = {0};
    buf_printf(&body, "{\"status\":\"%s\"}", state);
    httpd_reply(http, 200, "application/json", &body);
}

static void pause_generation(struct sim *sim, struct httpd_request *http)
{
    const char *mode = httpd_query(http, "mode");
    bool keeps = mode && strcmp(mode, "keep") == 0;
    if (mode && !keeps && strcmp(mode, "abort") != 0) {
        reply_error(sim, http, 400, "`mode` must be abort or keep");
        return;
    }
    sim->pause = keeps ? PAUSED_TO_KEEP : PAUSED_TO_ABORT;
    if (!keeps)
        batch_abort(&sim->batch);
    report_state(http, "paused");
}

static void resume_generation(struct sim *sim, struct httpd_request *http)
{
    if (sim->pause)
        wake(sim);
    sim->pause = NOT_PAUSED;
    report_state(http, "resumed");
}

static void route(void *arg, struct httpd_request *http)
{
    static const struct {
        const char *method, *path;
        void (*serve)(struct sim *, struct httpd_request *);
        enum { ALWAYS, AS_VLLM, WITH_CAPACITY } when;
    } ROUTES[] = {
        {"POST", "/v1/chat/completions", complete_chat, ALWAYS},
        {"GET", "/v1/models", list_models, ALWAYS},
        {"GET", "/health", report_health, ALWAYS},
        {"POST", "/tokenize", tokenize, AS_VLLM},
        {"POST", "/detokenize", detokenize, AS_VLLM},
        {"GET", "/metrics", report_load, WITH_CAPACITY},
        {"POST", "/pause", pause_generation, WITH_CAPACITY},
        {"POST", "/resume", resume_generation, WITH_CAPACITY},
    };
    const struct sim_settings *s = ((struct sim *)arg)->settings;
    bool serves[] = {true, s->dialect == SIM_VLLM, s->token_ms && s->dialect != SIM_OPENAI};
    unsigned status = 404;
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++) {
        if (strcmp(http->path, ROUTES[i].path) != 0 || !serves[ROUTES[i].when])
            continue;
        if (strcmp(http->method, ROUTES[i].method) == 0) {
            ROUTES[i].serve(arg, http);
            return;
        }
        status = 405;
    }
    reply_error(arg, http, status,
                "the routes are POST /v1/chat/completions, GET /v1/models and GET /health; as "
                "vllm, also POST /tokenize and POST /detokenize; with "
                "--token-ms, also GET /metrics, POST /pause and POST /resume");
}

struct sim *sim_new(const struct sim_settings *settings, struct error *err)
{
    struct sim *sim = mem_new(1, sizeof *sim);
    *sim = (struct sim){.settings = settings, .rng = {rng_mix((uint64_t)settings->seed)}};
    list_init(&sim->jobs);
    sim->batch = (struct batch){.slots = (size_t)settings->slots,
                                .kv_tokens = (size_t)settings->kv_tokens,
                                .on_end = on_sequence_end};
    batch_init(&sim->batch);
    sim->stepper = timer_new(step, sim);
    struct httpd_limits limits = {MAX_REQUEST_BYTES, .max_connections = 65000, .file_percent = 95,
                                  .idle_seconds = 120};
    sim->server = httpd_new(settings->address, limits, route, sim, err);
    if (sim->server)
        return sim;
    sim_free(sim);
    return NULL;
}

void sim_free(struct sim *sim)
{
    if (!sim)
        return;
    list_foreach (node, &sim->jobs)
        job_free(CONTAINER_OF(node, struct job, link));
    batch_free(&sim->batch);
    timer_free(sim->stepper);
    httpd_free(sim->server);
    free(sim);
}

const char *sim_url(const struct sim *sim)
{
    return httpd_url(sim->server);
}
