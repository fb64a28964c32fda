/* Requests to an MCP server over streamable HTTP, without any I/O.
 *
 * A request that finds no session opens it first (initialize, then notifications/initialized), and
 * so does one whose session the server has forgotten, unless that held a rollout's state. Requests
 * cannot wait for each other, so several may open the shared one at once; the first to finish is
 * kept. No shared session is ended: the server has to expire them. A server that refuses the
 * handshake is asked as in mcp_modern.h. */
#pragma once

#include "envs/services/service.h"

/* Starts as {0}. */
struct mcp_session {
    char
        id[1024]; /* These two are header lines. The first is empty if the server keeps no state. */
    char version[64];
    bool is_open, was_used;
    const char *headers[5];
};

struct mcp_http {
    struct service service;
    struct mcp_session shared;
    int64_t last_id;
    bool is_modern;      /* It has answered without a handshake. */
    const json_t *tools; /* Those offered to the model, once they are known. Borrowed. */
};

/* Reads the keys of a service. */
void mcp_http_open(struct mcp_http *client, struct fields *f);

/* Call it as env_call_tool is called. `own` is a rollout's session, or NULL for the shared one. On
 * ENV_DONE, `*response` is a new JSON-RPC response, with `result` or `error`. */
enum env_status mcp_http_request(struct mcp_http *client, struct mcp_session *own,
                                 const char *method, json_t *params, struct env_exchange *exchange,
                                 json_t **response, struct error *err);

/* Makes `exchange` the request that ends it. Returns false if the server knows of none. */
bool mcp_http_end(const struct mcp_http *client, struct mcp_session *own,
                  struct env_exchange *exchange);
