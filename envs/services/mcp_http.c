#include "envs/services/mcp_http.h"

#include <stdio.h>

#include "base/text.h"
#include "envs/services/jsonrpc.h"
#include "envs/services/mcp.h"

#define ACCEPT "Accept: application/json, text/event-stream"

enum { MAX_HANDSHAKES = 3 };

enum stage { STAGE_INITIALIZE, STAGE_INITIALIZED, STAGE_REQUEST };

/* What one request remembers. Its headers are its own, because the client's session may change
 * while it waits to be sent. */
struct call {
    int64_t id;
    unsigned handshakes;
    struct mcp_session session;
    struct mcp_session *kept; /* The rollout's, or the shared one. */
};

void mcp_http_open(struct mcp_http *client, struct fields *f)
{
    struct service *s = &client->service;
    *s = service_open(f, MCP_KIND);
    s->headers[s->key_line != NULL] = ACCEPT;
    s->probe =
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"initialize\",\"params\":" MCP_GREETING "}";
}

static void ask_in(const struct mcp_http *client, struct mcp_session *session, struct span body,
                   struct env_exchange *exchange)
{
    const char *lines[] = {ACCEPT, session->id, session->version, client->service.key_line};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (lines[i] && *lines[i])
            session->headers[count++] = lines[i];
    session->headers[count] = NULL;
    env_exchange_ask(exchange, &client->service, body);
    exchange->request.headers = session->headers;
}

static enum env_status post(struct mcp_http *client, enum stage stage, const char *method,
                            json_t *params, struct env_exchange *exchange)
{
    struct call *call = exchange->memory;
    call->id = stage == STAGE_INITIALIZED ? 0 : ++client->last_id;
    buf_truncate(&exchange->body, 0);
    jsonrpc_write(&exchange->body, call->id, method, params);
    ask_in(client, &call->session, buf_span(&exchange->body), exchange);
    exchange->stage = stage;
    return ENV_CALL;
}

static enum env_status begin(struct mcp_http *client, const char *method, json_t *params,
                             struct env_exchange *exchange)
{
    struct call *call = exchange->memory;
    if (call->kept->is_open) {
        call->session = *call->kept;
        return post(client, STAGE_REQUEST, method, params, exchange);
    }
    call->session = (struct mcp_session){0};
    json_t *greeting = mem_check(json_loads(MCP_GREETING, 0, NULL));
    post(client, STAGE_INITIALIZE, "initialize", greeting, exchange);
    json_decref(greeting);
    return ENV_CALL;
}

static json_t *read_response(const struct mcp_http *client, const struct env_exchange *exchange,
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

static bool read_session(const struct mcp_http *client, const struct env_exchange *exchange,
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

static enum env_status take_reply(struct mcp_http *client, const char *method, json_t *params,
                                  struct env_exchange *exchange, json_t **response,
                                  struct error *err)
{
    struct call *call = exchange->memory;
    if (!service_succeeded(&client->service, exchange->reply, err))
        return ENV_REFUSED;
    switch ((enum stage)exchange->stage) {
    case STAGE_INITIALIZE:
        if (!read_session(client, exchange, &call->session, err))
            return ENV_REFUSED;
        /* From now on there is something to end, even if the rollout is cancelled. */
        if (!call->kept->is_open)
            *call->kept = call->session;
        return post(client, STAGE_INITIALIZED, "notifications/initialized", NULL, exchange);
    case STAGE_INITIALIZED:
        if (!call->kept->is_open)
            *call->kept = call->session;
        call->kept->is_open = true;
        return begin(client, method, params, exchange);
    case STAGE_REQUEST:
        call->kept->was_used = true;
        *response = read_response(client, exchange, err);
        return *response ? ENV_DONE : ENV_REFUSED;
    }
    abort();
}

/* As when the server restarts, which is no fault of the example's. */
static bool has_gone(const struct http_reply *reply)
{
    return reply->status
               ? reply->status == 502
               : !(reply->timed_out || reply->too_large || reply->unreachable || reply->untrusted);
}

enum env_status mcp_http_request(struct mcp_http *client, struct mcp_session *own,
                                 const char *method, json_t *params, struct env_exchange *exchange,
                                 json_t **response, struct error *err)
{
    const struct http_reply *reply = exchange->reply;
    if (!reply)
        exchange->memory = mem_new(1, sizeof(struct call));
    struct call *call = exchange->memory;
    call->kept = own ? own : &client->shared;
    if (!reply)
        return begin(client, method, params, exchange);
    if (own && (has_gone(reply) || (own->was_used && is_forgotten(call, reply)))) {
        error_set(err, ERROR_FAILED, "the " MCP_KIND " at %s lost a rollout's session: %s",
                  client->service.url, reply->status ? "it may have restarted" : reply->failure);
        return ENV_LOST;
    }
    if (is_forgotten(call, reply) && ++call->handshakes < MAX_HANDSHAKES) {
        if (strcmp(call->kept->id, call->session.id) == 0)
            call->kept->is_open = false;
        return begin(client, method, params, exchange);
    }
    return take_reply(client, method, params, exchange, response, err);
}

bool mcp_http_end(const struct mcp_http *client, struct mcp_session *own,
                  struct env_exchange *exchange)
{
    if (!own->id[0])
        return false;
    ask_in(client, own, (struct span){0}, exchange);
    exchange->request.is_delete = true;
    return true;
}
