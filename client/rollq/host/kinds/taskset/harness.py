"""verifiers' `null` harness, without its process and its HTTP.

The loop over tool calls is verifiers' own, and so is the handler of each model call, which applies
limits, stop conditions and interceptors and keeps the trace.
"""

import asyncio
import contextlib
import json
import sys
from types import SimpleNamespace
from typing import Any

import verifiers.v1 as vf
from verifiers.v1.dialects.chat import ChatDialect, message_to_wire
from verifiers.v1.errors import ProviderError, RolloutError
from verifiers.v1.harnesses.null import NullHarness
from verifiers.v1.harnesses.utils import compaction, core, mcp
from verifiers.v1.interception import InterceptionServer

from ...interface import Json
from . import tools

CONNECT_SECONDS = 60
RETRY_PAUSE_SECONDS = (0.5, 2)  # For an agent that has a model of its own.
DIALECT = ChatDialect()


def root_cause(error: BaseException) -> BaseException:
    """verifiers wraps an exception at each layer, and the traceback that helps is the first."""
    while error.__cause__ and isinstance(error, RolloutError):
        if isinstance(error, ProviderError):
            break
        error = error.__cause__
    return root_cause(error.exceptions[0]) if hasattr(error, "exceptions") else error


class Server(InterceptionServer):  # type: ignore[misc]
    """It opens its port, on loopback, only for tool servers in other processes."""

    listens = False

    async def start(self) -> None:
        if self.listens:
            await super().start()

    def _client(self, config: Any) -> Any:
        return super()._client(config) if config.base_url else None

    def _fail(self, session: Any, dialect: Any, error: Exception) -> Any:
        if (handled := sys.exc_info()[1]) is not error:
            error.__cause__ = handled
        return super()._fail(session, dialect, error)


class _Request(dict[object, object]):
    """As much of an aiohttp request as the handler reads."""

    path = DIALECT.routes[0]

    def __init__(self, secret: str, body: Json) -> None:
        self.headers, self._body = {"Authorization": f"Bearer {secret}"}, json.dumps(body).encode()

    async def read(self) -> bytes:
        return self._body


class _Stopped(Exception):
    pass


class _Model:
    """Stands in for the compactor, through which verifiers' loop calls the model."""

    def __init__(self, server: Server, secret: str, schemas: list[Json]) -> None:
        self._server, self._secret = server, secret
        self._session = server.sessions[secret]
        self._tools = {"tools": schemas} if schemas else {}

    async def _call(self, messages: list[Json]) -> Any:
        request = _Request(self._secret, {"messages": messages} | self._tools)
        # The handler's task is cancelled when its rollout closes, so it cannot be this one.
        return await asyncio.create_task(self._server.handle_request(request, DIALECT))

    async def complete(self, messages: list[Json]) -> tuple[Any, list[Json]]:
        session = self._session
        response = await self._call(messages)
        for pause in RETRY_PAUSE_SECONDS:
            if isinstance(session.error, ProviderError) and _may_pass(response.status):
                await asyncio.sleep(pause)
                response = await self._call(messages)
        if response.status == 200:
            return DIALECT.validate_response(json.loads(response.body)), messages
        error, session.error = session.error, None
        if error:
            raise error
        raise _Stopped() if session.stopped else RuntimeError(response.text)

    def reached(self, *_: object) -> bool:
        return False


def _may_pass(status: int) -> bool:
    return status in (408, 429) or status >= 500


async def _gate(session: Any, url: str, key: str, call: Any) -> Any:
    decision = await session.decide_tool(call.id, call.function.name, call.function.arguments)
    if decision["action"] == "stop":
        raise _Stopped
    return decision


class Harness(NullHarness):  # type: ignore[misc]
    """One rollout's. `client`, if there is one, answers its model calls."""

    def __init__(self, config: Any, server: Server, client: Any) -> None:
        super().__init__(config)
        self._server, self._client = server, client
        self._is_halted = False
        self._deadline: Any = None

    def halt(self) -> None:
        """Ends the turn under way, and lets no other begin."""
        if self._deadline and not self._is_halted:
            self._deadline.reschedule(0)
        self._is_halted = True

    async def setup(self, runtime: Any) -> None:
        return

    async def launch(
        self,
        ctx: Any,
        trace: Any,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: Any,
        tool_interception_url: str | None = None,
    ) -> Any:
        if not self._is_halted:
            try:
                async with asyncio.timeout(None) as self._deadline:
                    await self._chat(secret, mcp_urls, data, tool_interception_url)
            except _Stopped:
                pass
            except TimeoutError:
                if not self._deadline.expired():
                    raise
            finally:
                self._deadline = None
        return vf.ProgramResult(0, "", "")

    async def _chat(self, secret: str, urls: dict[str, str], data: Any, gate: str | None) -> None:
        session = self._server.sessions[secret]
        session.client = self._client or session.client
        tools.caller.set(session)
        tools.check_urls(urls)
        system, prompt = self.resolve_prompt(data)
        specs = {name: {"url": urls[name], "timeout": self.config.tool_timeout} for name in urls}
        async with contextlib.AsyncExitStack() as stack:
            async with asyncio.timeout(CONNECT_SECONDS):
                schemas, routes, servers = await mcp.connect_mcp({"mcpServers": specs}, stack)
            options = SimpleNamespace(
                tool_interception_url=gate, api_key="", bash=False, edit=False, search=False
            )
            model = _Model(self._server, secret, schemas)
            await core.run_chat_loop(
                options, model, opening(system, prompt), routes, servers, session
            )


def opening(system: str | None, prompt: Any) -> list[Json]:
    messages = [{"role": "system", "content": system}] if system else []
    if isinstance(prompt, list):
        return [*messages, *map(message_to_wire, prompt)]
    return [*messages, {"role": "user", "content": prompt}] if prompt else messages


def install() -> None:
    # The loop finds these beside it only once it has been bundled into a program.
    core.call_mcp, core.bound_tool_message = mcp.call_mcp, compaction.bound_tool_message
    core.estimated_tokens, core.gate_tool_call = compaction.estimated_tokens, _gate
