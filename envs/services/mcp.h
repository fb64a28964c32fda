/* Requests to an MCP server over streamable HTTP, without any I/O.
 *
 * A process keeps one session with each server. A request that finds none opens it first
 * (initialize, then notifications/initialized), and so does one whose session the server has
 * forgotten. Requests cannot wait for each other, so several may open one at once; the first to
 * finish is kept. */
#pragma once

#include "envs/services/service.h"

/* As header lines. */
struct mcp_session {
    char id[1024]; /* Empty if the server keeps no state. */
    char version[64];
};

struct mcp_client {
    struct service service;
    bool has_session;
    struct mcp_session session;
    int64_t last_id;
};

/* Reads the keys of a service. */
void mcp_open(struct mcp_client *client, struct fields *f);

/* Call it as env_call_tool is called. On ENV_DONE, `*response` is a new JSON-RPC response, with
 * `result` or `error`. */
enum env_status mcp_request(struct mcp_client *client, const char *method, json_t *params,
                            struct env_exchange *exchange, json_t **response, struct error *err);

/* The same, making the calls itself. Blocks. Returns NULL on failure. */
json_t *mcp_request_and_wait(struct mcp_client *client, const char *method, json_t *params,
                             struct error *err);
