/* JSON-RPC 2.0 messages, as MCP's streamable HTTP carries them. */
#pragma once

#include <stdint.h>

#include "base/json.h"

enum {
    JSONRPC_INVALID_REQUEST = -32600,
    JSONRPC_UNKNOWN_METHOD = -32601,
    JSONRPC_INVALID_PARAMS = -32602,
};

/* An `id` of 0 makes it a notification. `params` may be NULL. */
void jsonrpc_write(struct buf *out, int64_t id, const char *method, json_t *params);

/* The response to request `id`, which has `result` or `error`, or NULL if there is none. `body` is
 * one JSON message, or server-sent events among which other messages may come first. */
json_t *jsonrpc_find_response(struct span body, bool is_event_stream, int64_t id);
