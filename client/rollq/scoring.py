"""Serves a Python function as an environment's `http` reward.

@rollq.scorer
def reward(parsed, answer):
    return parsed == answer

reward.serve(port=8100)
"""

import asyncio
import contextlib
import hmac
import inspect
import json
import logging
import math
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Generic, ParamSpec, SupportsFloat, TypeVar

FIELDS = ("prompt", "completion", "parsed", "answer", "info")
MAX_REQUEST_BYTES = 64 << 20
IDLE_SECONDS = 300

_log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")


class _BackgroundLoop:
    """The one event loop of all `async` scorers, as what they share binds itself to a loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, coroutine: Coroutine[Any, Any, object]) -> object:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._serve, args=(self._loop,), daemon=True).start()
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    @staticmethod
    def _serve(loop: asyncio.AbstractEventLoop) -> None:
        while True:
            # One call that exits must not leave every later one waiting.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()


_background = _BackgroundLoop()


class Scorer(Generic[P, R]):
    """A reward function that can be served. Calling it calls the function."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._fields = _wanted_fields(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def server(
        self, port: int = 8100, host: str = "127.0.0.1", api_key_var: str | None = None
    ) -> ThreadingHTTPServer:
        """A listening server for the caller to run. Each connection has a thread of its own.

        With `api_key_var`, a request must carry that environment variable's value as its bearer
        token."""
        key = os.environ.get(api_key_var, "").strip() if api_key_var else None
        if key == "":
            raise ValueError(f"the environment variable {api_key_var} is not set")
        return _Server((host, port), self._evaluate, key)

    def serve(
        self, port: int = 8100, host: str = "127.0.0.1", api_key_var: str | None = None
    ) -> None:
        """Runs `server` until Ctrl-C."""
        with self.server(port, host, api_key_var) as server:
            print(f"scoring at http://{host}:{server.server_port}", file=sys.stderr, flush=True)
            try:
                server.serve_forever()
            except KeyboardInterrupt:
                return

    def _evaluate(self, request: Mapping[str, Any]) -> object:
        function: Callable[..., object] = self._function
        result = function(**{name: request.get(name) for name in self._fields})
        return _background.run(result) if inspect.iscoroutine(result) else result


def scorer(function: Callable[P, R]) -> Scorer[P, R]:
    """Makes a reward function servable.

    Its parameters are any of `prompt`, `completion`, `parsed`, `answer` and `info`. It returns a
    number, or a dict of named numbers. If it raises or returns anything else, NaN and None
    included, the rollout fails; it is never scored 0."""
    return Scorer(function)


def _wanted_fields(function: Callable[..., object]) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    for p in parameters:
        is_required = p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        if is_required and p.name not in FIELDS:
            raise TypeError(f"a scorer cannot take `{p.name}`; it may take {', '.join(FIELDS)}")
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return FIELDS
    return tuple(p.name for p in parameters if p.name in FIELDS)


def _finite(value: object) -> float:
    if isinstance(value, SupportsFloat) and not isinstance(value, str) and math.isfinite(value):
        return float(value)
    raise ValueError(f"the scorer returned {value!r:.200}, which is not a finite number")


def _scores(result: object) -> float | dict[str, float]:
    if isinstance(result, Mapping):
        return {str(name): _finite(value) for name, value in result.items()}
    return _finite(result)


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(
        self,
        address: tuple[str, int],
        evaluate: Callable[[Mapping[str, Any]], object],
        key: str | None,
    ) -> None:
        super().__init__(address, _Handler)
        self.evaluate = evaluate
        self.key = key


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = IDLE_SECONDS
    server: _Server

    def log_message(self, format: str, *args: Any) -> None:
        _log.debug(format, *args)

    def do_GET(self) -> None:
        self._answer(lambda: {"status": "ok"})

    def do_POST(self) -> None:
        self._answer(self._score)

    def _answer(self, produce: Callable[[], object]) -> None:
        try:
            self._check_key()
            status, reply = HTTPStatus.OK, produce()
        except _Refusal as refusal:
            status, reply = refusal.status, {"error": str(refusal)}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status is not HTTPStatus.OK:
            self.send_header("Connection", "close")  # The request's body may be unread.
        try:
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            self.close_connection = True  # The worker gave up waiting.

    def _check_key(self) -> None:
        given = self.headers.get("Authorization", "").encode()
        if self.server.key and not hmac.compare_digest(given, f"Bearer {self.server.key}".encode()):
            raise _Refusal(HTTPStatus.UNAUTHORIZED, "the key is missing or wrong")

    def _read_request(self) -> Mapping[str, Any]:
        size = self.headers.get("Content-Length", "")
        if not size.isdecimal():
            raise _Refusal(HTTPStatus.LENGTH_REQUIRED, "the request has no Content-Length")
        if float(size) > MAX_REQUEST_BYTES:
            reason = f"the request is over the limit of {MAX_REQUEST_BYTES} bytes"
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
        try:
            request = json.loads(self.rfile.read(int(size)))
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            raise _Refusal(HTTPStatus.BAD_REQUEST, "the request must be a JSON object")
        return request

    def _score(self) -> object:
        request = self._read_request()
        try:
            result = self.server.evaluate(request)
        except Exception as error:
            _log.exception("the scorer raised an exception")
            reason = f"{type(error).__name__}: {error}"
            raise _Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, reason) from error
        try:
            return _scores(result)
        except (TypeError, ValueError, OverflowError) as error:
            _log.error("%s", error)
            raise _Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from error
