#include "envs/services/mcp.h"

#include <stdio.h>

#include "base/text.h"
#include "envs/services/jsonrpc.h"

/* Every revision with streamable HTTP and a handshake lists and calls tools alike. */
#define PROTOCOL_VERSION "2025-06-18"
#define ACCEPT "Accept: application/json, text/event-stream"
#define GREETING                                                                                   \
    "{\"protocolVersion\":\"" PROTOCOL_VERSION "\",\"capabilities\":{},"                           \
    "\"clientInfo\":{\"name\":\"rollq\",\"version\":\"1\"}}"

enum { MAX_HANDSHAKES = 3 };

enum stage { STAGE_INITIALIZE, STAGE_INITIALIZED, STAGE_REQUEST };

/* What one request remembers. Its headers are its own, because the client's session may change
 * while it waits to be sent. */
struct call {
    int64_t id;
    unsigned handshakes;
    struct mcp_session session;
    const char *headers[5];
};

void mcp_open(struct mcp_client *client, struct fields *f)
{
    struct service *s = &client->service;
    *s = service_open(f, "MCP server");
    s->headers[s->key_line != NULL] = ACCEPT;
    s->probe = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"initialize\",\"params\":" GREETING "}";
}

static enum env_status post(struct mcp_client *client, enum stage stage, const char *method,
                            json_t *params, struct env_exchange *exchange)
{
    struct call *call = exchange->memory;
    call->id = stage == STAGE_INITIALIZED ? 0 : ++client->last_id;
    buf_truncate(&exchange->body, 0);
    jsonrpc_write(&exchange->body, call->id, method, params);
    env_exchange_ask(exchange, &client->service, buf_span(&exchange->body));

    const char *lines[] = {ACCEPT, call->session.id, call->session.version,
                           client->service.key_line};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (lines[i] && *lines[i])
            call->headers[count++] = lines[i];
    call->headers[count] = NULL;
    exchange->request.headers = call->headers;
    exchange->stage = stage;
    return ENV_CALL;
}

static enum env_status begin(struct mcp_client *client, const char *method, json_t *params,
                             struct env_exchange *exchange)
{
    struct call *call = exchange->memory;
    if (client->has_session) {
        call->session = client->session;
        return post(client, STAGE_REQUEST, method, params, exchange);
    }
    call->session = (struct mcp_session){0};
    json_t *greeting = mem_check(json_loads(GREETING, 0, NULL));
    post(client, STAGE_INITIALIZE, "initialize", greeting, exchange);
    json_decref(greeting);
    return ENV_CALL;
}

static json_t *read_response(const struct mcp_client *client, const struct env_exchange *exchange,
                             struct error *err)
{
    const struct call *call = exchange->memory;
    const struct http_reply *reply = exchange->reply;
    const char *type = http_reply_header(reply, "Content-Type");
    json_t *response =
        jsonrpc_find_response(reply->body, type && strcasestr(type, "text/event-stream"), call->id);
    if (!response)
        service_refuse(&client->service, reply,
                       "sent no JSON-RPC response; it must speak streamable HTTP", err);
    return response;
}

/* Only visible ASCII is allowed, so a server's value cannot add a header. */
static bool write_header(char *line, size_t size, const char *name, const char *value)
{
    for (const char *c = value; *c; c++)
        if (*c < '!' || *c > '~')
            return false;
    return *value && (size_t)snprintf(line, size, "%s: %s", name, value) < size;
}

static bool read_session(const struct mcp_client *client, const struct env_exchange *exchange,
                         struct mcp_session *session, struct error *err)
{
    json_t *response = read_response(client, exchange, err);
    if (!response)
        return false;
    const char *version = json_text_at(json_object_get(response, "result"), "protocolVersion");
    const char *id = http_reply_header(exchange->reply, "Mcp-Session-Id");
    bool ok =
        version &&
        write_header(session->version, sizeof session->version, "MCP-Protocol-Version", version) &&
        (!id || write_header(session->id, sizeof session->id, "Mcp-Session-Id", id));
    json_decref(response);
    return ok || service_refuse(&client->service, exchange->reply, "opened no usable session", err);
}

/* The specification says 404. Many servers, and older releases of the official SDKs, say 400. */
static bool is_forgotten(const struct call *call, const struct http_reply *reply)
{
    return call->session.id[0] && (reply->status == 404 || reply->status == 400);
}

enum env_status mcp_request(struct mcp_client *client, const char *method, json_t *params,
                            struct env_exchange *exchange, json_t **response, struct error *err)
{
    if (!exchange->reply) {
        exchange->memory = mem_new(1, sizeof(struct call));
        return begin(client, method, params, exchange);
    }
    struct call *call = exchange->memory;
    if (is_forgotten(call, exchange->reply) && ++call->handshakes < MAX_HANDSHAKES) {
        if (strcmp(client->session.id, call->session.id) == 0)
            client->has_session = false;
        return begin(client, method, params, exchange);
    }
    if (!service_succeeded(&client->service, exchange->reply, err))
        return ENV_REFUSED;

    switch ((enum stage)exchange->stage) {
    case STAGE_INITIALIZE:
        if (!read_session(client, exchange, &call->session, err))
            return ENV_REFUSED;
        return post(client, STAGE_INITIALIZED, "notifications/initialized", NULL, exchange);
    case STAGE_INITIALIZED:
        if (!client->has_session)
            client->session = call->session;
        client->has_session = true;
        return begin(client, method, params, exchange);
    case STAGE_REQUEST:
        *response = read_response(client, exchange, err);
        return *response ? ENV_DONE : ENV_REFUSED;
    }
    abort();
}

struct waiting {
    struct mcp_client *client;
    const char *method;
    json_t *params, *response;
    struct env_exchange exchange;
    enum env_status status;
    struct error *err;
};

static void advance(void *arg, const struct http_reply *reply)
{
    struct waiting *w = arg;
    w->exchange.reply = reply;
    w->status = mcp_request(w->client, w->method, w->params, &w->exchange, &w->response, w->err);
}

json_t *mcp_request_and_wait(struct mcp_client *client, const char *method, json_t *params,
                             struct error *err)
{
    struct waiting w = {.client = client, .method = method, .params = params, .err = err};
    advance(&w, NULL);
    while (w.status == ENV_CALL)
        http_send_and_wait(NULL, &w.exchange.request, advance, &w);
    env_exchange_reset(&w.exchange);
    return w.response;
}
