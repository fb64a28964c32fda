"""Serves toolsets in this process, where verifiers would start a Python for each rollout.

They are still MCP servers, reached by verifiers' own client, so schemas and errors are the same.
"""

import contextlib
import itertools
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

from verifiers.v1 import runtimes
from verifiers.v1.harnesses.utils import mcp as clients
from verifiers.v1.mcp import launch
from verifiers.v1.mcp import server as servers

from ...code import require
from ..verifiers_guards import reach
from . import bounds

# verifiers' RolloutSession, of the rollout that is calling a tool.
caller: ContextVar[Any] = ContextVar("caller")

_served: dict[str, Any] = {}  # By URL. None for a server in a process of its own.
_numbers = itertools.count()


async def _pull_state(adapter: Any) -> Any:
    """A copy, so that a tool that raises changes nothing."""
    session = caller.get()
    return adapter.validate_json(session.state_adapter.dump_json(session.trace.state))


async def _push_state(adapter: Any, before: bytes) -> None:
    session, after = caller.get(), adapter.dump_json(servers._call_state.get())
    if after != before:
        session.trace.state = session.state_adapter.validate_json(after)


@contextlib.asynccontextmanager
async def _serve_here(given: Any, session: Any) -> AsyncIterator[Any]:
    """`session` is None for a server that all rollouts share."""
    toolset = type(given)(given.config)
    toolset._pull_state = lambda: _pull_state(toolset._state_adapter)
    toolset._push_state = lambda before: _push_state(toolset._state_adapter, before)
    async with toolset._exit_stack:
        await toolset.setup()
        if session:
            await toolset.setup_task(session.trace.task.data.model_copy(deep=True))
        server = require("mcp.server.mcpserver", "mcp").MCPServer(
            toolset.server_name or type(toolset).__name__, log_level="WARNING"
        )
        toolset.register(server)
        yield server


def install(sessions: dict[str, Any], in_processes: bool) -> None:
    """`sessions` are the live rollouts, by the secret of their state."""
    serve_apart, connect_apart = launch._serve, clients.mcp_client

    @contextlib.asynccontextmanager
    async def serve(
        toolset: Any, runtime: Any = None, *rest: Any, **options: Any
    ) -> AsyncIterator[Any]:
        is_colocated = getattr(toolset.config, "colocated", False)
        if not is_colocated:
            bounds.check_runtime(toolset.config.runtime, f"the toolset {type(toolset).__name__}")
        if runtime and isinstance(runtime.config, bounds.NoRuntimeConfig):
            runtime = None
        async with contextlib.AsyncExitStack() as stack:
            # A colocated server shares the rollout's working folder, which takes a process.
            if in_processes or (is_colocated and runtime):
                server = None
                served = await stack.enter_async_context(
                    serve_apart(toolset, runtime, *rest, **options)
                )
            else:
                session = sessions.get(options.get("state_secret", ""))
                server = await stack.enter_async_context(_serve_here(toolset, session))
                place = runtimes.make_runtime(bounds.NoRuntimeConfig())
                served = launch._ServedServer(f"rollq://tools/{next(_numbers)}", place)
            _served[served.url] = server
            stack.callback(_served.pop, served.url)
            yield served

    def connect(spec: dict[str, Any]) -> Any:
        if server := _served.get(spec["url"].partition("?")[0]):
            return require("mcp", "mcp").Client(server, read_timeout_seconds=spec["timeout"])
        return connect_apart(spec)

    launch._serve, clients.mcp_client = serve, connect


def check_urls(urls: dict[str, str]) -> None:
    for name, url in urls.items():
        if url.partition("?")[0] not in _served:
            reach.check(url, f"the tool server `{name}`")
