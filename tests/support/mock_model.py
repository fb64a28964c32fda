"""A scriptable OpenAI-compatible server, for what `rollq sim` does not do.

A handler is called as `handler(body, headers)`, on a thread of its own, for every chat request,
the health probe included (see `is_probe`). It returns one of:

- text, or an assistant message, which is wrapped in a reply as vLLM would write it;
- a full reply, such as one from `completion` that it has edited;
- `Status`, `Truncated`, `Endless`, `RESET` or `SILENCE`.
"""

import contextlib
import json
import select
import socket
import struct
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import free_port

CHAT = "/v1/chat/completions"
RESET = object()
SILENCE = object()  # Until the client hangs up.

ROLE_IDS = {"system": 300, "user": 301, "assistant": 302, "tool": 303}
END_ID = 304


@dataclass
class Status:
    """`body` is bytes, text, or anything else as JSON."""

    code: int
    body: object = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Truncated:
    """Promises the whole of `reply`, sends half of it and hangs up."""

    reply: object = "This reply never arrives whole."


@dataclass
class Endless:
    """Sends `size` spaces every `pause` seconds, until the client hangs up."""

    size: int
    pause: float = 0


@dataclass
class Request:
    path: str
    body: dict
    headers: object  # Its keys ignore letter case.


def error(code, message, headers=None):
    return Status(code, {"error": {"message": message}}, headers or {})


def tool_call(name, arguments, id="call_1"):
    """An assistant message with one call. Text in `arguments` is passed on as it is."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def is_probe(body):
    return body.get("messages") == [{"role": "user", "content": "Hello"}]


def message_ids(message):
    """One token for each byte."""
    calls = [call["function"] for call in message.get("tool_calls") or []]
    content = message.get("content") or ""
    text = content if isinstance(content, str) else json.dumps(content)
    text += "".join(c["name"] + c["arguments"] for c in calls)
    return [*text.encode(), END_ID]


def prompt_ids(messages):
    """Extends the previous turn's prompt and reply exactly."""
    ids = [id for m in messages for id in (ROLE_IDS[m["role"]], *message_ids(m))]
    return [*ids, ROLE_IDS["assistant"]]


def logprob_of(id):
    return -(id % 16 + 1) / 8


def completion(body, message, finish_reason=None):
    """The reply to the request `body`, with ids and logprobs if it asks for them."""
    message = {"role": "assistant"} | (
        {"content": message} if isinstance(message, str) else message
    )
    given, sampled = prompt_ids(body["messages"]), message_ids(message)
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": finish_reason or ("tool_calls" if message.get("tool_calls") else "stop"),
    }
    usage = {"prompt_tokens": len(given), "completion_tokens": len(sampled)}
    reply = {"model": body.get("model"), "choices": [choice], "usage": usage}
    if body.get("logprobs"):
        entries = [{"token": f"token_id:{id}", "logprob": logprob_of(id)} for id in sampled]
        choice["logprobs"] = {"content": entries}
    if body.get("return_token_ids"):
        reply["prompt_token_ids"], choice["token_ids"] = given, sampled
    return reply


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self):
        self.route({})

    do_DELETE = do_GET

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        text = self.rfile.read(size)
        if len(text) == size:
            self.route(json.loads(text))

    def route(self, body):
        model, path = self.server.model, self.path.partition("?")[0]
        # Connections are cut one by one, and a stopped server must not answer on the others.
        if model._server is not self.server:
            self.perform(RESET, None)
            return
        model.all_requests.append(Request(path, body, self.headers))
        handler = model.handler if path == CHAT else model.routes.get(path)
        try:
            answer = handler(body, self.headers) if handler else error(404, "no such path")
        except Exception as failure:
            model.failures.append(failure)
            answer = RESET
        self.perform(answer, body if path == CHAT else None)

    def perform(self, answer, chat):
        self.close_connection = answer in (RESET, SILENCE) or isinstance(answer, Truncated)
        if answer is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif answer is SILENCE:
            self.rfile.read(1)
        elif isinstance(answer, Endless):
            self.close_connection = True
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while not select.select([self.connection], [], [], answer.pause)[0]:
                self.wfile.write(b" " * answer.size)
        else:
            self.send(answer.reply if self.close_connection else answer, chat)

    def send(self, answer, chat):
        if not isinstance(answer, Status):
            is_message = chat is not None and (isinstance(answer, str) or "choices" not in answer)
            answer = Status(200, completion(chat, answer) if is_message else answer)
        data = answer.body if isinstance(answer.body, bytes | str) else json.dumps(answer.body)
        data = data.encode() if isinstance(data, str) else data
        self.send_response(answer.code)
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (headers | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if self.close_connection else data)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class MockModel:
    """`url` ends with /v1. `handler` may be replaced at any time. A restart keeps the port.

    `routes` maps other paths to handlers, whose results are sent as JSON. `tls` is a server-side
    ssl.SSLContext."""

    def __init__(
        self, handler, models=("mock",), routes=None, tls=None, port=None, host="127.0.0.1"
    ):
        self.handler = handler
        listing = {"object": "list", "data": [{"id": name} for name in models]}
        self.routes = {"/v1/models": lambda body, headers: listing} | (routes or {})
        self.host, self.port = host, port or free_port()
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}/v1"
        self.all_requests = []
        self.failures = []  # What handlers raised.
        self._tls = tls
        self._server = None

    @property
    def requests(self):
        """The chat requests so far, without probes."""
        return [r for r in self.all_requests if r.path == CHAT and not is_probe(r.body)]

    def start(self):
        server = self._server = _Server((self.host, self.port), _Connection)
        server.model, server.connections = self, set()
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()

    def stop(self):
        """Cuts every connection and refuses new ones."""
        server, self._server = self._server, None
        if server:
            server.socket.shutdown(socket.SHUT_RDWR)  # Wakes its thread, which does not poll.
            server.shutdown()
            server.server_close()
            for connection in list(server.connections):
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
