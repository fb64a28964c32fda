"""An OpenEnv server, with a session for each episode. Its HTTP routes keep no state, so they serve
only for the schema."""

import asyncio
import difflib
import http.client
import math
import os
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

from ...code import require
from ...interface import Environment, HostError, Json, Refused, Stop, Unavailable
from ...values import plain, text_message
from ..stepped import BadCall, Step, SteppedEnvironment, SteppedEpisode, as_text
from .frames import SCHEMA, TOOL_LIST, read_object, require_fields, reward_of

require("websockets.asyncio.client", "'websockets>=13'")

from .sessions import CONNECT_SECONDS, Session, Sessions, failure_of  # noqa: E402

MAX_SCHEMA_BYTES = 4 << 20
STEP_SECONDS = 600
ARGUMENTS: dict[str, tuple[Any, str]] = {
    "url": (str, "text"),
    "api_key_var": (str, "text"),
    "system_prompt": (str, "text"),
    "reset": (dict, "a table"),
    "timeout": (int | float, "a number"),
    "num_examples": (int, "a whole number"),
    "num_eval_examples": (int, "a whole number"),
}
LIST_TOOLS = {"type": "mcp", "data": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}}


def _tool(name: str, description: str | None, parameters: Json) -> Json:
    function = {"name": name, "description": description or "", "parameters": plain(parameters)}
    return {"type": "function", "function": function}


def _observation_text(observation: Json) -> str:
    return as_text({k: v for k, v in observation.items() if k != "metadata" or v})


def _result_text(result: Any) -> str:
    """Of a tool, which usually gives MCP's list of parts."""
    parts = result.get("content") if isinstance(result, dict) else None
    if isinstance(parts, list) and all(
        isinstance(part, dict) and isinstance(part.get("text") or "", str) for part in parts
    ):
        return str(text_message({"content": parts})["content"])
    return as_text(result)


class _Episode(SteppedEpisode):
    def __init__(self, example: Json, server: "_Server") -> None:
        super().__init__(example)
        self.system_prompt = server.args.get("system_prompt")
        self._server = server
        self._session: Session | None = None
        self._act: Json | None = None

    async def _ask(self, request: Json) -> tuple[str, Json]:
        assert self._session
        return await self._session.ask(request)

    async def _find_tools(self, action: Json) -> None:
        _, listing = await self._ask(LIST_TOOLS)
        require_fields(listing, TOOL_LIST)
        tools = [
            _tool(t["name"], t.get("description"), t.get("inputSchema") or t.get("input_schema"))
            for t in (listing.get("result") or {}).get("tools") or ()
        ]
        fields = {k: v for k, v in (action.get("properties") or {}).items() if k != "metadata"}
        # A server whose action is not a tool call needs `act` too, as only a step earns a reward.
        if not tools or (fields and "tool_name" not in fields):
            description = action.get("description") or "Take one step in the environment."
            schema = {k: v for k, v in action.items() if k != "description"}
            tools.append(_tool("act", description, schema | {"properties": fields}))
            self._act = tools[-1]["function"]
        self.tools = tools

    async def _reset(self) -> str:
        server = self._server
        try:
            if server.action is None:
                await server.check()
            self._session = await server.sessions.open()
            request = {"type": "reset", "data": server.args.get("reset", {}) | {"seed": self.seed}}
            kind, data = await self._ask(request)
            if kind != "observation":
                raise failure_of(data)
            await self._find_tools(server.action or {})
            return _observation_text(data["observation"])
        except BaseException:
            await self.close()
            raise

    async def _step(self, action: Json) -> tuple[Json, Step]:
        kind, data = await self._ask({"type": "step", "data": action})
        if kind == "error" and data.get("code") == "VALIDATION_ERROR":
            # The server says the same when it fails to build its own observation.
            fields = {*action, *((self._server.action or {}).get("properties") or ())}
            errors = data.get("errors") or ()
            why = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in errors)
            if all(not e["loc"] or e["loc"][0] in fields for e in errors):
                raise BadCall(why or data.get("message"))
            data["message"] = why
        if kind != "observation":
            raise failure_of(data)
        reward = reward_of(data)
        text = _observation_text(data["observation"])
        return data["observation"], Step(text, reward, "answered" if data.get("done") else None)

    async def _call_beside_steps(self, name: str, arguments: Json) -> Step:
        call = {"method": "tools/call", "params": {"name": name, "arguments": arguments}}
        kind, data = await self._ask({"type": "mcp", "data": {"jsonrpc": "2.0", "id": 1, **call}})
        if kind != "mcp":
            raise failure_of(data)
        if data.get("error"):
            raise BadCall(data["error"].get("message"))
        return Step(_result_text(data.get("result")))

    async def _call(self, tool: Json, arguments: Json) -> Step:
        if tool is self._act:
            return (await self._step(arguments))[1]
        if self._act:
            return await self._call_beside_steps(tool["name"], arguments)
        call = {"type": "call_tool", "tool_name": tool["name"], "arguments": arguments}
        observation, step = await self._step(call)
        error = observation.get("error")
        if isinstance(error, dict):
            if error.get("error_type") in ("timeout", "transport_error"):
                raise failure_of({"code": error["error_type"], "message": error.get("message")})
            step.observation = f"Error: {error.get('message')}"
        elif observation.get("result") is not None:
            step.observation = _result_text(observation["result"])
        return step

    async def _say(self, text: str) -> None:
        return None

    async def interrupt(self, stop: Stop) -> None:
        """The rest of its group may be waiting for the session."""
        await self.close()

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()


def _address(url: str) -> str:
    """No message here repeats the URL, which may hold a secret."""
    try:
        parts = urllib.parse.urlsplit(url)
        is_valid = parts.scheme in ("http", "https", "ws", "wss") and bool(parts.hostname)
        is_valid = is_valid and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        is_valid = False
    if not is_valid:
        raise Refused('`args` needs the server\'s `url`, such as "http://127.0.0.1:8000"')
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise Refused(
            "`url` is stored and logged, so it may have no user name, password or query; put a "
            "key in an environment variable, and name that in `api_key_var`"
        )
    path = parts.path.rstrip("/").removesuffix("/ws")
    return f"{parts.scheme.replace('ws', 'http')}://{parts.netloc}{path}"


def _headers(variable: str | None) -> dict[str, str]:
    if variable is None:
        return {}
    key = os.environ.get(variable, "").strip()
    if not key or not (key.isascii() and key.isprintable()):
        raise Refused("the variable that `api_key_var` names has no key; set it on every worker")
    return {"Authorization": f"Bearer {key}"}


class _Server(SteppedEnvironment):
    may_crash = False
    timeout_seconds = 24 * 3600  # A start may stand in a long line. Each wait has its own limit.

    def __init__(self, args: Json) -> None:
        super().__init__(args.get("num_examples"), args.get("num_eval_examples"))
        self.args = args
        self.action: Json | None = None  # Its schema.
        self._url = _address(args.get("url", ""))
        self._headers = _headers(args.get("api_key_var"))
        timeout = args.get("timeout", STEP_SECONDS)
        if not 0 < timeout < math.inf:
            raise Refused("`timeout` must be a number of seconds above 0")
        self.sessions = Sessions(f"ws{self._url.removeprefix('http')}/ws", self._headers, timeout)
        self._reading: asyncio.Future[Json] | None = None

    def episode(self, example: Json) -> SteppedEpisode:
        return _Episode(example, self)

    def _read_schema(self) -> Json:
        url = f"{self._url}/schema"
        request = urllib.request.Request(url)
        for header in self._headers.items():
            request.add_unredirected_header(*header)
        try:
            with urllib.request.urlopen(request, timeout=CONNECT_SECONDS) as reply:
                return dict(read_object(reply.read(MAX_SCHEMA_BYTES), SCHEMA)["action"])
        except urllib.error.HTTPError as error:
            remedy = "`api_key_var`" if error.code in (401, 403) else "`url`, and the server's log"
            raise Unavailable(f"{url} gave HTTP {error.code}; check {remedy}") from None
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            raise Unavailable(f"cannot reach {url}: {reason}; start the OpenEnv server") from None
        except (HostError, ValueError):
            raise Unavailable(f"{url} is not an OpenEnv schema; check `url`") from None

    async def check(self) -> None:
        """It takes no session, so a server that is full is well."""
        if not self._reading or self._reading.done():
            self._reading = asyncio.ensure_future(asyncio.to_thread(self._read_schema))
        self.action = await asyncio.shield(self._reading)


def connect(args: Json) -> Environment:
    """Sends nothing yet, so that a host can start while its server is away."""
    for name, value in args.items():
        if name not in ARGUMENTS:
            nearest = difflib.get_close_matches(name, ARGUMENTS, 1)
            hint = f"did you mean `{nearest[0]}`?" if nearest else f"use {', '.join(ARGUMENTS)}"
            raise Refused(f"openenv has no argument `{name}`; {hint}")
        if not isinstance(value, ARGUMENTS[name][0]):
            raise Refused(f"`{name}` must be {ARGUMENTS[name][1]}")
    return _Server(args)
