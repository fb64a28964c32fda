"""An MCP server on version 2 of the official SDK that speaks only 2026-07-28. Usage: PORT"""

import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import MCPServer
from pydantic import Field

server = MCPServer("modern", log_level="WARNING")


@server.tool()
def greet(
    name: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Name"})],
    times: Annotated[int, Field(json_schema_extra={"x-mcp-header": "Times"})] = 1,
) -> str:
    return f"<{name}>" * times


both_eras = server.streamable_http_app()


async def app(scope, receive, send):
    """The SDK shakes hands only with requests that have an earlier revision's header, or none."""
    if scope["type"] == "http" and b"mcp-protocol-version" not in dict(scope["headers"]):
        scope["headers"].append((b"mcp-protocol-version", b"2026-07-28"))
    await both_eras(scope, receive, send)


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
