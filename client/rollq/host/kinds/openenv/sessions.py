"""Sessions on an OpenEnv server: a websocket each, with those over its limit turned away.

The limit is shared with other processes, so only the server knows whether there is room. Once it
says no, the episodes of this process stand in line, and only the first keeps asking."""

import asyncio
import contextlib
import json
import random
import sys
import time
from collections.abc import Callable

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from ...interface import HostError, Json, Lost, Unavailable
from .frames import read_frame

MAX_MESSAGE_BYTES = 64 << 20
MAX_OPENING = 16
CONNECT_SECONDS = 20
PING_SECONDS = 60
CLOSE_SECONDS = 5
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 1.0
TURN_SECONDS = 15  # For so long a process may hand sessions on within its own line.
MAX_FULL_SECONDS = 900  # For the first in line.
MAX_QUOTED_CHARACTERS = 300


def failure_of(error: Json) -> HostError:
    message = str(error.get("message"))[:MAX_QUOTED_CHARACTERS]
    return HostError(f"the OpenEnv server failed with {error.get('code')}: {message}")


class Session:
    def __init__(self, socket: ClientConnection, timeout: float) -> None:
        self._socket, self._timeout = socket, timeout
        self.on_close: Callable[[], None] = lambda: None

    async def _exchange(self, request: Json) -> str | bytes:
        # A server that has hung up may have said why first.
        with contextlib.suppress(ConnectionClosed):
            await self._socket.send(json.dumps(request))
        frame: str | bytes = await self._socket.recv()
        return frame

    async def ask(self, request: Json) -> tuple[str, Json]:
        """Returns the reply's type and data."""
        try:
            reply = await asyncio.wait_for(self._exchange(request), self._timeout)
        except ConnectionClosed as error:
            if error.sent and error.sent.code == 1009 and not error.rcvd_then_sent:
                raise HostError(f"the OpenEnv server sent over {MAX_MESSAGE_BYTES} bytes") from None
            raise Lost("the OpenEnv server ended the session") from None
        except asyncio.TimeoutError:
            raise HostError(
                f"the OpenEnv server did not answer `{request['type']}` in {self._timeout:g} s; "
                "raise `timeout` in `args` if it needs longer"
            ) from None
        return read_frame(reply)

    async def _take_leave(self) -> None:
        """The server hangs up once the session's place is free."""
        await self._socket.send('{"type": "close"}')
        await self._socket.wait_closed()

    async def close(self) -> None:
        try:
            with contextlib.suppress(ConnectionClosed, asyncio.TimeoutError):
                await asyncio.wait_for(self._take_leave(), CLOSE_SECONDS)
        finally:
            self._socket.transport.abort()
            self.on_close()


class Sessions:
    def __init__(self, url: str, headers: dict[str, str], timeout: float) -> None:
        self._url, self._headers, self._timeout = url, headers, timeout
        self._opening = asyncio.Semaphore(MAX_OPENING)
        self._line = asyncio.Lock()
        self._freed = asyncio.Event()
        self._turn_end = 0.0
        self._has_warned = False

    async def _connect(self) -> Session:
        try:
            socket = await connect(
                self._url,
                additional_headers=self._headers,
                compression=None,
                max_size=MAX_MESSAGE_BYTES,
                open_timeout=CONNECT_SECONDS,
                ping_timeout=PING_SECONDS,
                close_timeout=CLOSE_SECONDS,
            )
        except (OSError, EOFError, asyncio.TimeoutError, WebSocketException) as error:
            raise Unavailable(f"cannot open a session at {self._url}: {error}") from None
        return Session(socket, self._timeout)

    async def _try(self) -> Session | None:
        """None if the server is full."""
        session = await self._connect()
        try:
            # A server that has room says nothing until it is asked something.
            kind, data = await session.ask({"type": "state"})
        except BaseException as error:
            await session.close()
            if isinstance(error, Lost):
                raise Unavailable(f"{self._url} hung up on a new session") from None
            raise
        code = data.get("code") if kind == "error" else None
        if code not in ("CAPACITY_REACHED", "FACTORY_ERROR", "SESSION_ERROR"):
            session.on_close = self._freed.set
            return session
        await session.close()
        if code != "CAPACITY_REACHED":
            raise failure_of(data)
        if not self._has_warned:
            self._has_warned = True
            print(
                f"openenv: the server is at its limit of {data.get('max_sessions')} session(s), so "
                "rollouts take turns; raise its max_concurrent_envs to run more at once",
                file=sys.stderr,
            )
        return None

    async def _wait_for_room(self) -> Session:
        deadline, pause = time.monotonic() + MAX_FULL_SECONDS, FIRST_PAUSE_SECONDS
        while time.monotonic() < deadline:
            if self._freed.is_set() and time.monotonic() > self._turn_end:
                # This process hears first of a place that it frees, and would keep others out.
                await asyncio.sleep(LONGEST_PAUSE_SECONDS)
                self._turn_end = time.monotonic() + TURN_SECONDS
            self._freed.clear()
            if session := await self._try():
                return session
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._freed.wait(), pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        raise Unavailable(f"{self._url} has had no free session for {MAX_FULL_SECONDS} s")

    async def open(self) -> Session:
        async with self._opening:
            if not self._line.locked() and (session := await self._try()):
                return session
        if not self._line.locked():
            self._turn_end = time.monotonic() + TURN_SECONDS
        async with self._line:
            return await self._wait_for_room()
