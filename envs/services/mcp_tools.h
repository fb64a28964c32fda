/* An MCP server's tools, in the form that a model sees. */
#pragma once

#include "envs/services/mcp.h"

/* A new list of OpenAI tool definitions in order of name, or NULL. Blocks. */
json_t *mcp_tools_list(struct mcp_client *client, struct error *err);

/* As env_call_tool. */
enum env_status mcp_tools_call(struct mcp_client *client, const struct tool_call *call,
                               struct env_exchange *exchange, struct buf *result,
                               struct error *err);
