#include "envs/services/mcp_http.h"

#include <stdio.h>

#include "base/list.h"
#include "base/text.h"
#include "envs/services/jsonrpc.h"
#include "envs/services/mcp.h"
#include "envs/services/mcp_modern.h"

#define ACCEPT "Accept: application/json, text/event-stream"

enum { MAX_HANDSHAKES = 3, MAX_REISSUES = 2, CONNECTION_CLOSED = -32000 };

enum stage { STAGE_INITIALIZE, STAGE_INITIALIZED, STAGE_REQUEST, STAGE_MODERN };

/* What one request remembers. Its headers are its own, because the client's session may change
 * while it waits to be sent. */
struct call {
    int64_t id;
    unsigned handshakes, reissues;
    struct error refusal; /* Of the handshake, until a request has done without. */
    const char *modern_headers[MCP_MAX_HEADERS + 1];
    struct mcp_session session;
    struct mcp_session *kept; /* The rollout's, or the shared one. */
};

static bool needs_no_handshake(const struct http_reply *reply)
{
    json_t *message = json_parse_rounding(reply->body, &(struct error){0});
    bool says_so = mcp_refuses_handshake(json_object_get(message, "error"));
    json_decref(message);
    return says_so;
}

static bool excuses_probe(const struct service *s, const struct http_reply *reply)
{
    return needs_no_handshake(reply) ||
           (reply->status == 400 && CONTAINER_OF(s, struct mcp_http, service)->is_modern);
}

void mcp_http_open(struct mcp_http *client, struct fields *f)
{
    struct service *s = &client->service;
    *s = service_open(f, MCP_KIND);
    s->headers[s->key_line != NULL] = ACCEPT;
    s->excuses_probe = excuses_probe;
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

static const json_t *schema_of(const struct mcp_http *client, const json_t *name)
{
    for (size_t i = 0; i < json_array_size(client->tools); i++) {
        const json_t *function = json_object_get(json_array_get(client->tools, i), "function");
        if (json_equal(json_object_get(function, "name"), name))
            return json_object_get(function, "parameters");
    }
    return NULL;
}

/* The header lines are kept behind the body. */
static enum env_status post_modern(struct mcp_http *client, const char *method, json_t *params,
                                   struct env_exchange *exchange)
{
    struct call *call = exchange->memory;
    struct buf *text = &exchange->body;
    json_t *sent = mcp_modern_params(params);
    buf_truncate(text, 0);
    jsonrpc_write(text, call->id = ++client->last_id, method, sent);
    json_decref(sent);
    size_t body_size = text->size, count = 0;
    mcp_write_modern_headers(text, method, params,
                             schema_of(client, json_object_get(params, "name")));
    for (const char *const *line = client->service.headers; *line; line++)
        call->modern_headers[count++] = *line;
    for (size_t at = body_size; at < text->size && count < MCP_MAX_HEADERS;
         at += strlen(text->data + at) + 1)
        call->modern_headers[count++] = text->data + at;
    call->modern_headers[count] = NULL;
    env_exchange_ask(exchange, &client->service, (struct span){text->data, body_size});
    exchange->request.headers = call->modern_headers;
    exchange->stage = STAGE_MODERN;
    return ENV_CALL;
}

static enum env_status begin(struct mcp_http *client, const char *method, json_t *params,
                             struct env_exchange *exchange)
{
    struct call *call = exchange->memory;
    if (client->is_modern)
        return post_modern(client, method, params, exchange);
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

static bool is_event_stream(const struct http_reply *reply)
{
    const char *type = reply->status == 200 ? http_reply_header(reply, "Content-Type") : NULL;
    return type && strcasestr(type, "text/event-stream");
}

static json_t *find_response(const struct env_exchange *exchange)
{
    const struct call *call = exchange->memory;
    return jsonrpc_find_response(exchange->reply->body, is_event_stream(exchange->reply), call->id);
}

static json_t *read_response(const struct mcp_http *client, const struct env_exchange *exchange,
                             struct error *err)
{
    json_t *response = find_response(exchange);
    if (!response)
        service_refuse(&client->service, exchange->reply,
                       is_event_stream(exchange->reply)
                           ? "ended its event stream without a response; see its log"
                           : "sent no JSON-RPC response; it must speak streamable HTTP",
                       err);
    return response;
}

/* How the official SDK leaves a request when its session ends, or it shuts down. */
static bool was_cut_short(const struct env_exchange *exchange)
{
    const struct http_reply *reply = exchange->reply;
    if (reply->status == 500)
        return text_count(reply->body, "Session terminated");
    if (reply->status != 200 || exchange->stage == STAGE_INITIALIZED)
        return false;
    json_t *response = find_response(exchange);
    const json_t *error = json_object_get(response, "error");
    bool is_cut =
        response ? json_number_at(error, "code") == CONNECTION_CLOSED &&
                       span_is(json_span(json_object_get(error, "message")), "Connection closed")
                 : is_event_stream(reply);
    json_decref(response);
    return is_cut;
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

static bool has_error(const struct env_exchange *exchange, double *code)
{
    json_t *response = find_response(exchange);
    const json_t *error = json_object_get(response, "error");
    bool found = json_is_object(error);
    *code = json_number_at(error, "code");
    json_decref(response);
    return found;
}

/* Revision 2026-07-28 gives the model's mistake the status 400. */
static bool refuses_arguments(const char *method, const struct env_exchange *exchange)
{
    double code;
    return exchange->stage == STAGE_MODERN && exchange->reply->status == 400 &&
           mcp_is_tool_call(method) && has_error(exchange, &code) && code == JSONRPC_INVALID_PARAMS;
}

/* An older server may have refused the handshake for a reason of its own, which must not be lost.
 */
static bool check_reply(const struct mcp_http *client, const char *method,
                        const struct env_exchange *exchange, struct error *err)
{
    const struct call *call = exchange->memory;
    bool ok = refuses_arguments(method, exchange) ||
              service_succeeded(&client->service, exchange->reply, err);
    if (!call->refusal.kind || exchange->stage != STAGE_MODERN)
        return ok;
    if (ok && !mcp_is_tool_call(method) && has_error(exchange, &(double){0}))
        ok = service_refuse(&client->service, exchange->reply, "refused the request", err);
    return ok || error_prefix(err, "%s; without one", call->refusal.text);
}

static enum env_status take_reply(struct mcp_http *client, const char *method, json_t *params,
                                  struct env_exchange *exchange, json_t **response,
                                  struct error *err)
{
    struct call *call = exchange->memory;
    if (!check_reply(client, method, exchange, err))
        return ENV_REFUSED;
    call->refusal.kind = ERROR_NONE;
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
    case STAGE_MODERN:
        client->is_modern = exchange->stage == STAGE_MODERN;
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

static enum env_status do_without_handshake(struct mcp_http *client, const char *method,
                                            json_t *params, struct env_exchange *exchange,
                                            struct error *err)
{
    struct call *call = exchange->memory;
    if (client->service.keeps_state) {
        service_refuse(&client->service, exchange->reply,
                       "refused to open a session, and MCP 2026-07-28 has none; remove `session`, "
                       "or let it speak an earlier revision too",
                       err);
        return ENV_REFUSED;
    }
    service_refuse(&client->service, exchange->reply, "refused the handshake", &call->refusal);
    return post_modern(client, method, params, exchange);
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
    bool is_cut = was_cut_short(exchange);
    if (own && (is_cut || has_gone(reply) || (own->was_used && is_forgotten(call, reply)))) {
        error_set(err, ERROR_FAILED, "the " MCP_KIND " at %s lost a rollout's session: %s",
                  client->service.url, reply->status ? "it may have restarted" : reply->failure);
        return ENV_LOST;
    }
    /* If the server is now away, the engine waits for it with the new request. */
    if (is_cut && call->reissues++ < MAX_REISSUES)
        return begin(client, method, params, exchange);
    if (exchange->stage == STAGE_INITIALIZE && (reply->status == 400 || needs_no_handshake(reply)))
        return do_without_handshake(client, method, params, exchange, err);
    /* It may have been replaced by an older one. */
    if (exchange->stage == STAGE_MODERN && reply->status == 400 &&
        !refuses_arguments(method, exchange) && !call->handshakes++) {
        client->is_modern = false;
        return begin(client, method, params, exchange);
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
