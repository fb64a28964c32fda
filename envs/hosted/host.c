#include "envs/hosted/host.h"

#include "base/log.h"
#include "base/net/loop.h"
#include "base/net/rpc.h"
#include "base/text.h"
#include "envs/services/service.h"

enum {
    PROTOCOL = 1,
    MAX_PROCESSES = 64,
    USUAL_MAX_PROCESSES = 8,
    SILENCE_S = 60,
    CALL_TIMEOUT_MS = 3600 * 1000,
    MAX_REPLY_BYTES = 256 << 20,
    IDLE_MS = 60000,
    DEATHS_BEFORE_BLAME = 3,
    MAX_ALIBIS = 8, /* Or a process that never reads would be started for ever. */
    CODE_LOST = 410,
};

static const char IF_MISSING[] =
    "; install Python 3.10 or later (`apt install python3`), or name one in ROLLQ_PYTHON";
static const char IF_MUTE[] =
    "; if Python has no module named rollq, run `python3 -m pip install ./client` "
    "in rollq's source, or name another Python in ROLLQ_PYTHON";

struct host_process {
    struct host *host;
    struct service service;
    size_t held;
    bool was_used; /* Since the last sweep. */
};

struct host {
    char *name;   /* Its address as a service. */
    char *label;  /* For errors, whose reader may not know of hosts. */
    char *advice; /* For when there is no Python, if the code is likely no Python at all. */
    json_t *request, *command;
    struct host_process processes[MAX_PROCESSES], quarantine;
    size_t count, max_count;
    unsigned max_calls;
    struct timer *sweep;
    bool is_working; /* A broker's is not, and needs no process once it has the examples. */
    struct service_warming warming;
};

static int64_t limit_from(const char *variable, int64_t usual, int64_t most)
{
    const char *text = getenv(variable);
    int64_t value;
    if (!text || !*text)
        return usual;
    if (text_to_int(span_of(text), &value) && value > 0 && value <= most)
        return value;
    log_warning("%s must be a whole number from 1 to %lld; using %lld", variable, (long long)most,
                (long long)usual);
    return usual;
}

static struct host_process *prepare(struct host *host, struct host_process *p)
{
    p->was_used = true;
    if (p->host)
        return p;
    p->host = host;
    p->service = (struct service){.kind = "host",
                                  .url = host->name,
                                  .timeout_ms = CALL_TIMEOUT_MS,
                                  .max_reply_bytes = MAX_REPLY_BYTES,
                                  .max_concurrent = p == &host->quarantine ? 1 : host->max_calls,
                                  .probe = "{\"method\":\"check\"}",
                                  .keeps_state = true};
    p->service.process = rpc_new(&(struct rpc_options){
        .name = host->label,
        .command = host->command,
        .greeting = host->request,
        .if_missing = host->advice ? host->advice : IF_MISSING,
        .if_mute = host->advice ? host->advice : IF_MUTE,
        .silence_ms = 1000 * (uint64_t)limit_from("ROLLQ_HOST_BLOCKED_SECONDS", SILENCE_S, 86400),
    });
    return p;
}

static size_t load_of(const struct host_process *p)
{
    return p->held + rpc_state(p->service.process).requests;
}

static void stop_if_idle(struct host_process *p)
{
    if (p->host && !p->was_used && !load_of(p))
        rpc_stop(p->service.process);
    p->was_used = false;
}

static void sweep(void *arg)
{
    struct host *host = arg;
    for (size_t i = host->is_working; i < host->count; i++)
        stop_if_idle(&host->processes[i]);
    while (host->count > 1 &&
           !rpc_state(host->processes[host->count - 1].service.process).is_running)
        host->count--;
    stop_if_idle(&host->quarantine);
}

static struct host_process *pick(struct host *host)
{
    struct host_process *best = host->processes;
    bool are_overloaded = true;
    for (struct host_process *p = best; p < host->processes + host->count; p++) {
        are_overloaded &= rpc_state(p->service.process).is_overloaded;
        best = load_of(p) < load_of(best) ? p : best;
    }
    return are_overloaded && host->count < host->max_count ? &host->processes[host->count++] : best;
}

static json_t *description_of(const struct host *host)
{
    return rpc_state(host->processes->service.process).description;
}

static void write_call_take(struct host_process *p, const char *method, json_t *params,
                            struct env_exchange *exchange)
{
    buf_truncate(&exchange->body, 0);
    buf_printf(&exchange->body, "{\"method\":\"%s\",\"params\":", method);
    json_write(&exchange->body, mem_check(params));
    buf_add_text(&exchange->body, "}");
    json_decref(params);
    env_exchange_ask(exchange, &p->service, buf_span(&exchange->body));
}

enum env_status host_ask_take(struct host *host, struct host_ticket *ticket, const char *method,
                              json_t *params, struct env_exchange *exchange)
{
    bool is_suspect =
        ticket->deaths && !json_is_false(json_object_get(description_of(host), "may_crash"));
    if (!ticket->process)
        ticket->process = is_suspect ? &host->quarantine : pick(host);
    host->is_working = true;
    write_call_take(prepare(host, ticket->process), method, params, exchange);
    double seconds = json_number_at(description_of(host), "timeout_seconds");
    exchange->is_untimed = seconds > 0 && seconds < 1e9;
    if (exchange->is_untimed)
        exchange->request.timeout_ms = (uint64_t)(1000 * seconds);
    return ENV_CALL;
}

static enum env_status read_reply(const struct host *host, const struct http_reply *reply,
                                  json_t **result, struct error *err)
{
    json_t *response = reply->status ? json_parse_rounding(reply->body, err) : NULL;
    const json_t *error = json_object_get(response, "error");
    bool is_lost = json_integer_at(error, "code") == CODE_LOST;
    *result = json_incref(json_object_get(response, "result"));
    if (!*result)
        error_set(err, ERROR_FAILED, "%s: %s", host->label,
                  response ? json_span(json_object_get(error, "message")).data : reply->failure);
    json_decref(response);
    if (*result)
        return ENV_DONE;
    return is_lost ? ENV_LOST : ENV_FAILED;
}

enum env_status host_read(struct host_ticket *ticket, const struct env_exchange *exchange,
                          json_t **result, struct error *err)
{
    const struct http_reply *reply = exchange->reply;
    const struct host_process *p = CONTAINER_OF(exchange->service, struct host_process, service);
    enum env_status status = read_reply(p->host, reply, result, err);
    if (reply->status || reply->timed_out || reply->too_large)
        return status;
    ticket->process = NULL;
    if (reply->was_unread && ++ticket->alibis <= MAX_ALIBIS)
        return ENV_LOST;
    if (++ticket->deaths < DEATHS_BEFORE_BLAME || p != &p->host->quarantine)
        return ENV_LOST;
    error_set(err, ERROR_FAILED, "%s, twice with this call alone under way", err->text);
    return ENV_HOPELESS;
}

void host_hold(struct host_process *process)
{
    process->held++;
}

bool host_release(struct host_process *process)
{
    process->held--;
    return rpc_state(process->service.process).is_running;
}

struct waiting {
    const struct host *host;
    json_t *result;
    struct error *err;
};

static void on_answer(void *arg, const struct http_reply *reply)
{
    struct waiting *w = arg;
    read_reply(w->host, reply, &w->result, w->err);
    if (reply->unreachable) {
        w->err->kind = ERROR_INVALID;
        w->err->is_absent = true;
    }
}

json_t *host_call_take(struct host *host, const char *method, json_t *params, struct error *err)
{
    struct env_exchange exchange = {0};
    struct waiting w = {.host = host, .err = err};
    write_call_take(prepare(host, host->processes), method, params, &exchange);
    rpc_send_and_wait(exchange.request.process, &exchange.request, on_answer, &w);
    env_exchange_reset(&exchange);
    return w.result;
}

json_t *host_load(struct host *host, struct error *err)
{
    json_t *checked = host_call_take(host, "check", json_object(), err);
    if (!checked)
        return NULL;
    json_decref(checked);
    if (!json_is_object(description_of(host))) {
        error_set(err, ERROR_FAILED, "%s did not answer `initialize` with an object", host->label);
        return NULL;
    }
    json_object_set(host->request, "fingerprint",
                    json_object_get(description_of(host), "fingerprint"));
    return description_of(host);
}

void host_warm(struct host *host, env_ready_fn on_loaded, void *arg)
{
    host->is_working = true;
    host->warming = (struct service_warming){host->name, on_loaded, arg};
    service_warm(&host->processes->service, &host->warming);
}

struct host *host_new_take(const char *name, unsigned max_calls, json_t *request)
{
    const char *python = getenv("ROLLQ_PYTHON");
    unsigned cores = uv_available_parallelism();
    struct host *host = mem_new(1, sizeof *host);
    host->name = mem_printf("the host of %s", name);
    host->label = mem_printf("Python (for %s)", name);
    const char *advice = json_text_at(json_object_get(request, "code"), "advice");
    host->advice = advice ? mem_printf("; %s", advice) : NULL;
    host->request = mem_check(request);
    json_object_set_new(request, "protocol", json_integer(PROTOCOL));
    host->command = json_pack("[o ss]", json_string_nocheck(python && *python ? python : "python3"),
                              "-m", "rollq.host");
    host->count = 1;
    host->max_calls = max_calls;
    host->max_count = (size_t)limit_from("ROLLQ_HOST_PROCESSES",
                                         cores < USUAL_MAX_PROCESSES ? cores : USUAL_MAX_PROCESSES,
                                         MAX_PROCESSES);
    host->sweep = timer_new(sweep, host);
    timer_start(host->sweep, IDLE_MS, IDLE_MS);
    prepare(host, host->processes);
    return host;
}

void host_free(struct host *host)
{
    if (!host)
        return;
    /* So that they exit side by side. */
    for (size_t i = 0; i < host->count; i++)
        rpc_stop(host->processes[i].service.process);
    for (size_t i = 0; i < MAX_PROCESSES; i++)
        rpc_free(host->processes[i].service.process);
    rpc_free(host->quarantine.service.process);
    timer_free(host->sweep);
    json_decref(host->request);
    json_decref(host->command);
    free(host->name);
    free(host->label);
    free(host->advice);
    free(host);
}
