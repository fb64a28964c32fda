/* An MCP server's tools, in the form that a model sees. */
#include "base/net/rpc.h"
#include "base/text.h"
#include "envs/env_type.h"
#include "envs/services/jsonrpc.h"
#include "envs/services/mcp_http.h"
#include "envs/services/mcp_stdio.h"
#include "envs/tool_source.h"

enum { MAX_PAGES = 100, MAX_TOOLS = 1000, MAX_ARGUMENT_BYTES = 1 << 20 };

#define SDK_FAILURE "Error executing tool "

/* Which results with `isError` are the server's failure, and are not shown to the model. */
enum fail_on { FAIL_ON_CRASH, FAIL_ON_ERROR, FAIL_ON_NOTHING };

struct mcp_client {
    bool is_stdio;
    enum fail_on fail_on;
    struct mcp_http http;
    struct mcp_stdio stdio;
    struct service *service; /* Of the one in use. */
};

/* A rollout's. The last two serve only where the server keeps state. */
struct session {
    unsigned errors;
    struct mcp_session http;
    struct mcp_process *process;
};

/* As mcp_http_request. */
static enum env_status request(struct mcp_client *client, struct session *session,
                               const char *method, json_t *params, struct env_exchange *exchange,
                               json_t **response, struct error *err)
{
    bool is_own = session && client->service->keeps_state;
    return client->is_stdio ? mcp_stdio_request(&client->stdio, is_own ? session->process : NULL,
                                                method, params, exchange, response, err)
                            : mcp_http_request(&client->http, is_own ? &session->http : NULL,
                                               method, params, exchange, response, err);
}

struct listing {
    struct mcp_client *client;
    struct session *session;
    json_t *params, *response;
    struct env_exchange exchange;
    enum env_status status;
    struct error *err;
};

static void advance(void *arg, const struct http_reply *reply)
{
    struct listing *l = arg;
    l->exchange.reply = reply;
    l->status =
        request(l->client, l->session, "tools/list", l->params, &l->exchange, &l->response, l->err);
}

/* Blocks. Returns NULL on failure. */
static json_t *fetch_page(struct mcp_client *client, struct session *session, json_t *params,
                          struct error *err)
{
    struct listing l = {.client = client, .session = session, .params = params, .err = err};
    for (advance(&l, NULL); l.status == ENV_CALL;)
        service_send_and_wait(&l.exchange.request, advance, &l);
    env_exchange_reset(&l.exchange);
    return l.response;
}

static bool refuse_response(const struct mcp_client *client, const json_t *response,
                            const char *problem, struct error *err)
{
    struct buf text = {0};
    json_write(&text, response);
    service_refuse(client->service, &(struct http_reply){.status = 200, .body = buf_span(&text)},
                   problem, err);
    buf_free(&text);
    return false;
}

/* `tools` is keyed by name. */
static bool add_page(json_t *tools, const json_t *page)
{
    for (size_t i = 0; i < json_array_size(page); i++) {
        const json_t *tool = json_array_get(page, i);
        const char *name = json_text_at(tool, "name");
        json_t *schema = json_object_get(tool, "inputSchema");
        if (!name || !json_is_object(schema))
            return false;
        json_object_set_new(tools, name,
                            json_pack("{ss s{ss ss* sO}}", "type", "function", "function", "name",
                                      name, "description", json_text_at(tool, "description"),
                                      "parameters", schema));
    }
    return json_is_array(page);
}

static bool fetch_pages(struct mcp_client *client, struct session *session, json_t *params,
                        json_t *tools, struct error *err)
{
    for (int i = 0; i < MAX_PAGES && json_object_size(tools) <= MAX_TOOLS; i++) {
        json_t *response = fetch_page(client, session, params, err);
        if (!response)
            return false;
        const json_t *result = json_object_get(response, "result");
        bool ok = add_page(tools, json_object_get(result, "tools")) ||
                  refuse_response(client, response, "did not list its tools", err);
        json_t *cursor = json_object_get(result, "nextCursor");
        bool is_last = !json_span(cursor).size;
        json_object_set(params, "cursor", cursor);
        json_decref(response);
        if (!ok || (is_last && json_object_size(tools) <= MAX_TOOLS))
            return ok;
    }
    return error_fail(err, "the MCP server at %s lists more than the limit of %d tools or %d pages",
                      client->service->url, MAX_TOOLS, MAX_PAGES);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* A server may list its tools in another order each time, which must not make another run. */
static json_t *in_order_of_name(json_t *tools)
{
    const char *names[MAX_TOOLS], *name;
    size_t count = 0;
    json_t *tool, *list = mem_check(json_array());
    json_object_foreach (tools, name, tool)
        names[count++] = name;
    qsort((void *)names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        json_array_append(list, json_object_get(tools, names[i]));
    return list;
}

static void ignore_reply(__attribute__((unused)) void *arg,
                         __attribute__((unused)) const struct http_reply *reply)
{
}

/* A broker has no further use for the server. Fails if it could not tell rollouts apart. */
static bool end_listing(struct mcp_client *client, struct session *session, struct error *err)
{
    struct env_exchange exchange = {0};
    if (client->is_stdio)
        rpc_stop(client->service->process);
    else if (mcp_http_end(&client->http, &session->http, &exchange))
        http_send_and_wait(NULL, &exchange.request, ignore_reply, NULL);
    else if (session->http.is_open)
        return error_invalid(
            err,
            "the MCP server at %s gives no session id, so it cannot keep state for each rollout; "
            "turn its stateless mode off, or remove `session`",
            client->service->url);
    return true;
}

static json_t *list_tools(void *state, struct error *err)
{
    struct mcp_client *client = state;
    if (!service_check_key(client->service, err))
        return NULL;
    json_t *params = json_object(), *tools = json_object();
    struct session session = {0};
    bool ok = fetch_pages(client, client->is_stdio ? NULL : &session, params, tools, err);
    json_t *list = end_listing(client, &session, err) && ok ? in_order_of_name(tools) : NULL;
    json_decref(params);
    json_decref(tools);
    return list;
}

/* A new object, or NULL if the model wrote none. */
static json_t *read_arguments(const struct tool_call *call)
{
    struct span text = text_trim(buf_span(&call->arguments));
    if (text.size > MAX_ARGUMENT_BYTES)
        return NULL;
    json_t *arguments = text.size ? json_parse(text, &(struct error){0}) : json_object();
    if (json_is_object(arguments))
        return arguments;
    json_decref(arguments);
    return NULL;
}

static void write_result(const json_t *result, struct buf *out)
{
    const json_t *content = json_object_get(result, "content");
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        const json_t *resource = json_object_get(part, "resource");
        const json_t *text = json_object_get(resource ? resource : part, "text");
        buf_add_text(out, i ? "\n" : "");
        if (json_is_string(text))
            buf_add_span(out, json_span(text));
        else
            buf_printf(out, "[%.*s left out]", SPAN_ARGS(json_span(json_object_get(part, "type"))));
    }
    const json_t *structured = json_object_get(result, "structuredContent");
    if (!out->size && json_is_object(structured))
        json_write(out, structured);
    if (!out->size && json_is_true(json_object_get(result, "isError")))
        buf_add_text(out, "The tool failed.");
}

/* The official Python SDK gives a reason for a deliberate error, and none for a crash. A tool that
 * called the one that crashed puts its own name in front. */
static bool is_crash(const json_t *result)
{
    const json_t *part = json_array_get(json_object_get(result, "content"), 0);
    struct span text = json_span(json_object_get(part, "text"));
    while (text_starts_with(text, SDK_FAILURE)) {
        size_t reason = text_find(text, ": ", 0);
        if (reason == TEXT_NOT_FOUND)
            return true;
        text = span_slice(text, reason + strlen(": "), text.size);
    }
    return false;
}

/* What makes the response the server's failure, which must not shape a reward; or NULL. Of the
 * protocol's errors, only bad arguments are the model's doing. */
static const char *find_failure(const struct mcp_client *client, const json_t *response)
{
    const json_t *error = json_object_get(response, "error");
    if (json_is_object(error))
        return json_number_at(error, "code") == JSONRPC_INVALID_PARAMS ? NULL
                                                                       : "could not run a tool";
    const json_t *result = json_object_get(response, "result");
    const char *type = json_text_at(result, "resultType");
    if (type && strcmp(type, "complete") != 0)
        return "left a call unfinished; offer only tools that ask for no further input";
    if (!json_is_true(json_object_get(result, "isError")) || client->fail_on == FAIL_ON_NOTHING)
        return NULL;
    if (client->fail_on == FAIL_ON_ERROR)
        return "has a tool that failed, and `fail_on` is \"error\"";
    return is_crash(result) ? "has a tool that crashed; see its log, and raise ToolError for a "
                              "mistake of the model's"
                            : NULL;
}

static bool read_outcome(const struct mcp_client *client, struct session *session,
                         const json_t *response, struct buf *out, struct error *err)
{
    const char *failure = find_failure(client, response);
    if (failure)
        return refuse_response(client, response, failure, err);
    const json_t *error = json_object_get(response, "error");
    const json_t *result = json_object_get(response, "result");
    if (json_is_object(error))
        buf_add_span(out, json_span(json_object_get(error, "message")));
    else
        write_result(result, out);
    session->errors += json_is_object(error) || json_is_true(json_object_get(result, "isError"));
    service_blank_key(client->service, out);
    return true;
}

static enum env_status call_tool(void *state, void *session, const struct tool_call *call,
                                 struct env_exchange *exchange, struct buf *result,
                                 struct error *err)
{
    struct mcp_client *client = state;
    json_t *arguments = read_arguments(call);
    if (!arguments) {
        tool_write_error(result, "The arguments must be a short, valid JSON object.");
        ((struct session *)session)->errors++;
        return ENV_DONE;
    }
    json_t *params =
        json_pack("{so so}", "name", json_of_span(buf_span(&call->name)), "arguments", arguments);
    json_t *response = NULL;
    enum env_status status =
        request(client, session, "tools/call", params, exchange, &response, err);
    if (status == ENV_DONE && !read_outcome(client, session, response, result, err))
        status = ENV_REFUSED;
    json_decref(response);
    json_decref(params);
    /* A call that may have changed the state must not be made again. */
    return status == ENV_REFUSED && client->service->keeps_state ? ENV_FAILED : status;
}

static void note_offer(void *state, const json_t *tools)
{
    ((struct mcp_client *)state)->http.tools = tools;
}

static unsigned count_errors(const void *session)
{
    return ((const struct session *)session)->errors;
}

static bool join_line(void *state, void *session)
{
    struct mcp_client *client = state;
    struct session *s = session;
    if (client->is_stdio && client->service->keeps_state && !s->process)
        s->process = mcp_stdio_join_line(&client->stdio);
    return s->process;
}

static void release(__attribute__((unused)) void *state, void *session)
{
    struct session *s = session;
    mcp_stdio_release(s->process);
    s->process = NULL;
}

static bool end_session(void *state, void *session, struct env_exchange *exchange)
{
    return mcp_http_end(&((struct mcp_client *)state)->http, &((struct session *)session)->http,
                        exchange);
}

static bool open_client(void *state, struct fields *table,
                        __attribute__((unused)) const char *folder)
{
    static const char *const SESSIONS[] = {"shared", "rollout", NULL};
    static const char *const FAIL_ON[] = {"crash", "error", "nothing", NULL};
    struct mcp_client *client = state;
    client->fail_on = (enum fail_on)fields_choice(table, "fail_on", FAIL_ON, FAIL_ON_CRASH);
    bool keeps_state = fields_choice(table, "session", SESSIONS, 0) != 0;
    client->is_stdio = fields_any(table, "command");
    if (client->is_stdio && fields_any(table, "url"))
        fields_refuse(table, "command", "cannot be combined with `url`; keep one");
    if (client->is_stdio)
        mcp_stdio_open(&client->stdio, table, keeps_state);
    else
        mcp_http_open(&client->http, table);
    client->service = client->is_stdio ? &client->stdio.service : &client->http.service;
    client->service->keeps_state = keeps_state;
    return false;
}

static bool has_own_sessions(const void *state)
{
    return ((const struct mcp_client *)state)->service->keeps_state;
}

static void close_client(void *state)
{
    struct mcp_client *client = state;
    service_free(client->service);
    if (client->is_stdio)
        mcp_stdio_free(&client->stdio);
}

static bool thaw(void *client, __attribute__((unused)) struct span corpus, struct error *err)
{
    return service_check_key(((struct mcp_client *)client)->service, err);
}

static void make_portable(const void *state, json_t *table)
{
    const struct mcp_client *client = state;
    if (client->is_stdio)
        json_object_set(table, "command", client->stdio.command.portable);
}

static const char *allowance(const void *state)
{
    return ((const struct mcp_client *)state)->stdio.command.path;
}

static bool find(void *state, const char *const *allowed, struct error *err)
{
    struct mcp_client *client = state;
    return !client->is_stdio || mcp_stdio_find(&client->stdio, allowed, err);
}

static bool warm(void *state, env_ready_fn on_ready, void *arg)
{
    struct mcp_client *client = state;
    if (client->is_stdio)
        mcp_stdio_warm(&client->stdio, on_ready, arg);
    return client->is_stdio;
}

static const struct code_hooks HOOKS = {make_portable, allowance, find, warm};

const struct tool_source_type MCP_TOOLS = {
    .name = "mcp",
    .state_size = sizeof(struct mcp_client),
    .session_size = sizeof(struct session),
    .open = open_client,
    .close = close_client,
    .list = list_tools,
    .call = call_tool,
    .note_offer = note_offer,
    .count_errors = count_errors,
    .join_line = join_line,
    .release = release,
    .end_session = end_session,
    .keeps_state = has_own_sessions,
    .code = &HOOKS,
    .thaw = thaw,
};
