"""An MCP server on the official SDK, with a counter for each session. With a port it speaks HTTP.

It notes in the file `events` when each session opens and closes."""

import contextlib
import os
import signal
import sys
import uuid

from mcp.server.fastmcp import Context, FastMCP


def note(event, subject):
    with open("events", "a") as events:
        print(event, os.getpid(), subject, file=events)


@contextlib.asynccontextmanager
async def session(_):
    name = uuid.uuid4().hex
    note("start", name)
    try:
        yield {"total": 0}
    finally:
        note("close", name)


port = int(sys.argv[1]) if sys.argv[1:] else 0
server = FastMCP("counter", lifespan=session, port=port, log_level="WARNING")


@server.tool()
def add(amount: int, context: Context) -> int:
    """Add to the counter."""
    if os.path.exists("doomed"):
        os.remove("doomed")
        os.kill(os.getpid(), signal.SIGKILL)
    counter = context.request_context.lifespan_context
    counter["total"] += amount
    return counter["total"]


print("A line that is no message.", flush=True)
server.run(transport="streamable-http" if port else "stdio")
