"""JSON-RPC over two pipes, a message to a line, with every request a task on one event loop."""

import asyncio
import contextlib
import gc
import json
import os
import signal
from collections.abc import Iterator
from typing import Any, BinaryIO

from .errors import describe
from .forks import heed_sigterm
from .interface import Json, Lost, Refused
from .loading import Methods, load
from .values import plain

MAX_LINE_BYTES = 256 << 20
OBJECTS_PER_COLLECTION_WHILE_LOADING = 50_000

_encoder = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=plain
)


def _line(request: Json, **outcome: Any) -> bytes:
    text = _encoder.encode({"jsonrpc": "2.0", "id": request.get("id"), **outcome})
    return text.encode(errors="replace") + b"\n"


def _read_request(line: bytes) -> Json:
    """One that cannot be read has no method, and an id that cannot be written back is left out."""
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    if not isinstance(request, dict):
        return {}
    return request if isinstance(request.get("id"), int | str) else request | {"id": None}


async def _answer(methods: Methods, request: Json, writer: asyncio.WriteTransport) -> None:
    name = request.get("method")
    try:
        if not isinstance(name, str):
            raise Refused("a request must be a line of JSON with a `method`")
        if name != "ping" and name not in methods.METHODS:
            raise Refused(f"the host has no method `{name}`")
        result = (
            None if name == "ping" else await getattr(methods, name)(**request.get("params", {}))
        )
        line = _line(request, result=result)
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        was_closed = task and getattr(task, "cancelling", lambda: True)()
        line = _line(request, error=describe(Lost("it was closed") if was_closed else error))
    except BaseException as error:  # An environment may call sys.exit.
        line = _line(request, error=describe(error))
    if not writer.is_closing():
        writer.write(line)


async def _serve(methods: Methods, requests: BinaryIO, replies: BinaryIO) -> None:
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(MAX_LINE_BYTES)
    pipe, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), requests)
    writer, _ = await loop.connect_write_pipe(asyncio.Protocol, replies)
    loop.add_signal_handler(signal.SIGTERM, pipe.close)
    os.register_at_fork(after_in_child=heed_sigterm)
    tasks: set[asyncio.Task[None]] = set()
    while (line := await reader.readline()).endswith(b"\n"):
        task = loop.create_task(_answer(methods, _read_request(line), writer))
        tasks.add(task)
        task.add_done_callback(tasks.discard)
    await asyncio.sleep(0)  # The last requests may open episodes.
    await methods.shut_down()


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Large libraries make little garbage as they are imported, and looking for it is slow."""
    usual = gc.get_threshold()[0]
    gc.set_threshold(OBJECTS_PER_COLLECTION_WHILE_LOADING)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == OBJECTS_PER_COLLECTION_WHILE_LOADING:
            gc.set_threshold(usual)


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    """Returns once `requests` has ended and everything is closed."""
    line = requests.readline()
    if not line:
        return
    greeting = _read_request(line)
    methods = None
    try:
        with _collecting_seldom():
            methods, description = load(greeting["params"])
        line = _line(greeting, result=description)
    except BaseException as error:
        line = _line(greeting, error=describe(error))
    with contextlib.suppress(BrokenPipeError):
        while line:
            line = line[os.write(replies.fileno(), line) :]
    if methods:
        # asyncio.run would wait for any task that an environment keeps from being cancelled.
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        loop.run_until_complete(_serve(methods, requests, replies))
