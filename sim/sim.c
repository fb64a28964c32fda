#include "sim/sim.h"

#include "base/list.h"
#include "base/net/httpd.h"
#include "base/net/loop.h"
#include "sim/completion.h"
#include "sim/words.h"

enum { MAX_REQUEST_BYTES = 64 << 20 };

struct sim {
    const struct sim_settings *settings;
    struct httpd *server;
    struct rng rng;
    struct list delayed;
};

/* The reply is written only when it is due: thousands that waited would take gigabytes. */
struct job {
    struct sim *sim;
    struct httpd_request *http;
    struct chat_request request;
    struct rng rng;
    struct timer *timer;
    struct list delayed;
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
    list_remove(&job->delayed);
    timer_free(job->timer);
    chat_request_free(&job->request);
    free(job);
}

static void finish(void *arg)
{
    struct job *job = arg;
    struct buf body = {0};
    struct error err = {0};
    if (completion_write(&body, job->sim->settings, &job->request, &job->rng, &err))
        httpd_reply(job->http, 200, "application/json", &body);
    else
        reply_error(job->sim, job->http, 400, err.text);
    job_free(job);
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
    list_append(&sim->delayed, &job->delayed);
    struct error err = {0};
    if (!chat_request_read(&job->request, http->body, &err)) {
        reply_error(sim, http, 400, err.text);
        job_free(job);
        return;
    }
    job->rng.state = seed_of(sim, &job->request);
    uint64_t delay_ms = delay_ms_of(sim, &job->request);
    if (delay_ms) {
        job->timer = timer_new(finish, job);
        timer_start(job->timer, delay_ms, 0);
    } else {
        finish(job);
    }
}

static void list_models(struct sim *sim, struct httpd_request *http)
{
    struct buf body = {0};
    buf_add_text(&body, "{\"object\":\"list\",\"data\":[{\"id\":");
    json_write_string(&body, span_of(sim->settings->model));
    buf_add_text(&body, ",\"object\":\"model\",\"created\":0,\"owned_by\":\"rollq\"}]}");
    httpd_reply(http, 200, "application/json", &body);
}

static void report_health(struct sim *sim, struct httpd_request *http)
{
    (void)sim;
    httpd_reply_text(http, 200, "ok\n");
}

static void route(void *arg, struct httpd_request *http)
{
    static const struct {
        const char *method, *path;
        void (*serve)(struct sim *, struct httpd_request *);
    } ROUTES[] = {
        {"POST", "/v1/chat/completions", complete_chat},
        {"GET", "/v1/models", list_models},
        {"GET", "/health", report_health},
    };
    unsigned status = 404;
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++) {
        if (strcmp(http->path, ROUTES[i].path) != 0)
            continue;
        if (strcmp(http->method, ROUTES[i].method) == 0) {
            ROUTES[i].serve(arg, http);
            return;
        }
        status = 405;
    }
    reply_error(arg, http, status,
                "the routes are POST /v1/chat/completions, GET /v1/models and GET /health");
}

struct sim *sim_new(const struct sim_settings *settings, struct error *err)
{
    struct sim *sim = mem_new(1, sizeof *sim);
    *sim = (struct sim){.settings = settings, .rng = {rng_mix((uint64_t)settings->seed)}};
    list_init(&sim->delayed);
    sim->server = httpd_new(settings->address, MAX_REQUEST_BYTES, route, sim, err);
    if (sim->server)
        return sim;
    free(sim);
    return NULL;
}

void sim_free(struct sim *sim)
{
    if (!sim)
        return;
    list_foreach (node, &sim->delayed)
        job_free(CONTAINER_OF(node, struct job, delayed));
    httpd_free(sim->server);
    free(sim);
}

const char *sim_url(const struct sim *sim)
{
    return httpd_url(sim->server);
}
