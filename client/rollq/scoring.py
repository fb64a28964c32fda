"""Serves a Python function as an environment's `http` reward.

@rollq.scorer
def reward(parsed, answer):
    return parsed == answer

reward.serve(port=8100)
"""

import hmac
import json
import logging
import os
import sys
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Generic, ParamSpec, TypeVar

from .host.errors import describe
from .reward_functions import FIELDS as FIELDS
from .reward_functions import BadRequest, BadResult, RewardFunction, encode_result
from .scoring_threads import Placement, serve_around

MAX_REQUEST_BYTES = 64 << 20
IDLE_SECONDS = 300

_log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")


class Scorer(Generic[P, R]):
    """A reward function that can be served. Calling it calls the function."""

    is_in_host = False  # Then `serve` returns at once, so that one file suits both uses.

    def __init__(self, function: Callable[P, R]) -> None:
        self.__wrapped__ = function
        self._function = RewardFunction(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__wrapped__(*args, **kwargs)

    def server(
        self,
        port: int = 8100,
        host: str = "127.0.0.1",
        api_key_var: str | None = None,
        main_thread: bool = False,
    ) -> ThreadingHTTPServer:
        """A listening server for the caller to run. Each connection has a thread of its own.

        With `api_key_var`, a request must carry that environment variable's value as its bearer
        token. If the server is run from the main thread, a function that sets a signal handler is
        moved there, and `main_thread` puts it there from the start."""
        key = os.environ.get(api_key_var, "").strip() if api_key_var else None
        if key == "":
            raise ValueError(f"the environment variable {api_key_var} is not set")
        return _Server((host, port), self._function, Placement(main_thread), key)

    def serve(
        self,
        port: int = 8100,
        host: str = "127.0.0.1",
        api_key_var: str | None = None,
        main_thread: bool = False,
    ) -> None:
        """Runs `server` until Ctrl-C."""
        if self.is_in_host:
            return
        with self.server(port, host, api_key_var, main_thread) as server:
            print(f"scoring at http://{host}:{server.server_port}", file=sys.stderr, flush=True)
            try:
                server.serve_forever()
            except KeyboardInterrupt:
                return


def scorer(function: Callable[P, R]) -> Scorer[P, R]:
    """Makes a reward function servable.

    Its parameters are any of `prompt`, `completion`, `parsed`, `answer` and `info`, and whatever
    the reward's `fields` add. It returns a number, or a dict of named numbers and texts. If it
    raises or returns anything else, NaN and None included, the rollout fails; it is never scored
    0."""
    return Scorer(function)


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(
        self,
        address: tuple[str, int],
        function: RewardFunction,
        placement: Placement,
        key: str | None,
    ) -> None:
        super().__init__(address, _Handler)
        self._function = function
        self._placement = placement
        self.key = key

    def serve_forever(self, poll_interval: float = 0.5) -> None:
        accept = super().serve_forever
        try:
            serve_around(lambda: accept(poll_interval), self._placement.on_main_thread)
        except KeyboardInterrupt:
            self.shutdown()
            raise

    def evaluate(self, request: Mapping[str, Any]) -> object:
        return encode_result(self._placement.run(lambda: self._function.call(request)), request)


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
            return self.server.evaluate(request)
        except (BadRequest, BadResult) as error:
            _log.error("%s", error)
            raise _Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from error
        except (Exception, SystemExit) as error:
            raise _Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, describe(error)["message"]) from error
