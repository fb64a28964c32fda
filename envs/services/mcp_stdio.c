#include "envs/services/mcp_stdio.h"

#include "base/net/loop.h"
#include "base/net/rpc.h"
#include "base/text.h"
#include "envs/services/mcp.h"
#include "envs/services/mcp_modern.h"

enum { MIN_START_MS = 60000, SWEEP_MS = 20, QUOTED_BYTES = 200 };

/* The form in which a request was made. */
enum stage { STAGE_GREETED, STAGE_MODERN };

struct mcp_process {
    struct list link;
    struct mcp_stdio *server;
    struct rpc *rpc;
    json_t *description; /* Of the process that took the first call, and so has the state. */
    bool is_released;
};

static struct mcp_process *process_of(struct list *node)
{
    return CONTAINER_OF(node, struct mcp_process, link);
}

static bool has_turn(void *arg)
{
    const struct mcp_process *p = arg;
    size_t ahead = 0;
    for (const struct list *node = p->server->processes.next; node != &p->link; node = node->next)
        if (++ahead == p->server->max_processes)
            return false;
    return true;
}

static struct rpc *new_rpc(const struct mcp_stdio *server, struct mcp_process *own)
{
    uint64_t timeout_ms = server->service.timeout_ms;
    return rpc_new(&(struct rpc_options){
        .name = server->name,
        .command = server->command.words,
        .folder = server->command.folder,
        .greeting = server->greeting,
        .after_greeting = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}",
        .if_missing = "; install it, or correct `command`",
        .if_mute = " before it had answered; run `command` by hand in the file's folder",
        .needs_no_greeting = mcp_refuses_handshake,
        .silence_ms = timeout_ms,
        .start_ms = timeout_ms > MIN_START_MS ? timeout_ms : MIN_START_MS,
        .may_start = own ? has_turn : NULL,
        .arg = own,
    });
}

static void free_process(struct mcp_process *p)
{
    list_remove(&p->link);
    rpc_free(p->rpc);
    json_decref(p->description);
    free(p);
}

/* A process may be released inside its own callback, where it cannot be ended. */
static void sweep(void *arg)
{
    struct mcp_stdio *server = arg;
    list_foreach (node, &server->processes) {
        struct mcp_process *p = process_of(node);
        if (!p->is_released)
            continue;
        rpc_stop(p->rpc);
        if (rpc_state(p->rpc).is_leaving)
            timer_start(server->sweep, SWEEP_MS, 0);
        else
            free_process(p);
    }
}

void mcp_stdio_release(struct mcp_process *process)
{
    if (!process)
        return;
    process->is_released = true;
    timer_start(process->server->sweep, 0, 0);
}

struct mcp_process *mcp_stdio_join_line(struct mcp_stdio *server)
{
    struct mcp_process *p = mem_new(1, sizeof *p);
    p->server = server;
    p->rpc = new_rpc(server, p);
    list_append(&server->processes, &p->link);
    return p;
}

/* A request would start a new process, which has none of the rollout's state. */
static bool has_died(const struct mcp_process *p)
{
    struct rpc_state now = rpc_state(p->rpc);
    return p->description && (!now.is_running || now.description != p->description);
}

static enum stage stage_for(const struct mcp_stdio *server, const struct mcp_process *own)
{
    return rpc_state(own ? own->rpc : server->service.process).is_ungreeted ? STAGE_MODERN
                                                                            : STAGE_GREETED;
}

static void ask(struct mcp_stdio *server, struct mcp_process *own, const char *method,
                json_t *params, struct env_exchange *exchange)
{
    exchange->stage = stage_for(server, own);
    json_t *sent =
        exchange->stage == STAGE_MODERN ? mcp_modern_params(params) : json_incref(params);
    json_t *request = mem_check(json_pack("{ss so}", "method", method, "params", sent));
    buf_truncate(&exchange->body, 0);
    json_write(&exchange->body, request);
    json_decref(request);
    env_exchange_ask(exchange, &server->service, buf_span(&exchange->body));
    if (own)
        exchange->request.process = own->rpc;
}

/* An older server may have refused the handshake for a reason of its own, which must not be lost.
 */
static void refuse_both_forms(const struct mcp_stdio *server, const struct mcp_process *own,
                              const struct http_reply *reply, struct error *err)
{
    const json_t *refusal = rpc_state(own ? own->rpc : server->service.process).description;
    char message[QUOTED_BYTES];
    text_copy_printable(message, sizeof message, json_span(json_object_get(refusal, "message")));
    char *problem = mem_printf("refused the handshake (%s), and a request without one", message);
    service_refuse(&server->service, reply, problem, err);
    free(problem);
}

enum env_status mcp_stdio_request(struct mcp_stdio *server, struct mcp_process *own,
                                  const char *method, json_t *params, struct env_exchange *exchange,
                                  json_t **response, struct error *err)
{
    const struct http_reply *reply = exchange->reply;
    if (reply && !service_succeeded(&server->service, reply, err))
        return ENV_REFUSED;
    if (own && has_died(own)) {
        error_set(err, ERROR_FAILED, "%s ended between two calls of a rollout", server->name);
        return ENV_LOST;
    }
    if (!reply) {
        ask(server, own, method, params, exchange);
        return ENV_CALL;
    }
    if (own && !own->description)
        own->description = json_incref(rpc_state(own->rpc).description);
    *response = json_parse_rounding(reply->body, err);
    bool is_error = json_is_object(json_object_get(*response, "error"));
    /* A request that starts the process is written before its revision is known. */
    bool had_wrong_form = is_error && exchange->stage < stage_for(server, own);
    bool refuses_both = is_error && exchange->stage == STAGE_MODERN && !mcp_is_tool_call(method);
    if (!had_wrong_form && !refuses_both &&
        (is_error || json_is_object(json_object_get(*response, "result"))))
        return ENV_DONE;
    json_decref(*response);
    *response = NULL;
    if (had_wrong_form) {
        ask(server, own, method, params, exchange);
        return ENV_CALL;
    }
    if (refuses_both)
        refuse_both_forms(server, own, reply, err);
    else
        service_refuse(&server->service, reply, "sent no JSON-RPC response", err);
    return ENV_REFUSED;
}

void mcp_stdio_warm(struct mcp_stdio *server, env_ready_fn on_ready, void *arg)
{
    server->warming = (struct service_warming){server->name, on_ready, arg};
    service_warm(&server->service, &server->warming);
}

bool mcp_stdio_find(struct mcp_stdio *server, const char *const *allowed, struct error *err)
{
    if (!mcp_command_find(&server->command, allowed, err))
        return false;
    server->service.process = new_rpc(server, NULL);
    return true;
}

void mcp_stdio_open(struct mcp_stdio *server, struct fields *f, bool keeps_state)
{
    server->command = mcp_command_open(f);
    server->place = mem_printf("%s in %s", f->path,
                               json_span(json_object_get(server->command.portable, "file")).data);
    server->name = mem_printf("the " MCP_KIND " at %s", server->place);
    server->greeting = mem_check(json_loads(MCP_GREETING, 0, NULL));
    server->sweep = timer_new(sweep, server);
    list_init(&server->processes);

    struct service *s = &server->service;
    *s = service_open_limits(f, MCP_KIND);
    s->url = server->place;
    s->probe = RPC_PING;
    server->max_processes = s->max_concurrent;
    /* Calls that wait for a process must not keep out those of the rollouts that have one. */
    if (keeps_state)
        s->max_concurrent = 0;
    if (server->command.words)
        s->process = new_rpc(server, NULL);
}

void mcp_stdio_free(struct mcp_stdio *server)
{
    /* So that they exit side by side. */
    list_foreach (node, &server->processes)
        rpc_stop(process_of(node)->rpc);
    rpc_free(server->service.process);
    for (struct list *node; (node = list_pop(&server->processes));)
        free_process(process_of(node));
    timer_free(server->sweep);
    mcp_command_free(&server->command);
    json_decref(server->greeting);
    free(server->place);
    free(server->name);
}
