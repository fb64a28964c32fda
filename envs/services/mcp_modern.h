/* MCP's revision 2026-07-28, which has no handshake and no sessions: each request says who asks.
 *
 * It is used only with a server that refuses the handshake, because one that speaks both keeps
 * state only for those who shake hands. */
#pragma once

#include "base/json.h"

enum { MCP_MAX_HEADERS = 64 };

/* Whether this JSON-RPC `error` for `initialize` is one that such a server gives. */
bool mcp_refuses_handshake(const json_t *error);

/* An error for any other method cannot be the model's doing. */
bool mcp_is_tool_call(const char *method);

/* A new copy of `params`, with the `_meta` that every request needs. */
json_t *mcp_modern_params(json_t *params);

/* Appends the header lines that mirror a request over HTTP, each followed by a NUL. `schema` is
 * that of a tool's arguments, or NULL. */
void mcp_write_modern_headers(struct buf *out, const char *method, const json_t *params,
                              const json_t *schema);
