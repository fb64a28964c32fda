"""Serve a zero-shot text classifier over HTTP, in Hugging Face's request format.

POST /        {"inputs": TEXT, "parameters": {"candidate_labels": [...], "hypothesis_template": T}}
              gives {"sequence": TEXT, "labels": [...], "scores": [...]}, best first.
GET /healthz  gives 200. The port opens only once the model is loaded.

There is no authentication.

This file is also the module `rollq.classifier`, which hosts use. It imports nothing else of
rollq's, because the classifier's image has it alone.
"""

import argparse
import contextlib
import json
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MODEL = "facebook/bart-large-mnli"
MAX_BODY_BYTES = 256 * 1024
MAX_LABELS = 10
MAX_LABEL_CHARACTERS = 200
MAX_WAITING = 256
IDLE_SECONDS = 60


class Refusal(Exception):
    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Query:
    text: str
    labels: list[str]
    template: str
    multi_label: bool


Classify = Callable[[Query], dict[str, Any]]


def is_short_text(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_LABEL_CHARACTERS


def read_query(body: bytes) -> Query:
    try:
        request = json.loads(body)
        text, parameters = request["inputs"], request["parameters"]
        labels = parameters["candidate_labels"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Refusal("send JSON with `inputs` and `parameters.candidate_labels`") from None
    template = parameters.get("hypothesis_template", "This example is {}.")
    if not isinstance(text, str) or not text:
        raise Refusal("`inputs` must be a string that is not empty")
    if not isinstance(labels, list) or not 0 < len(labels) <= MAX_LABELS:
        raise Refusal(f"`candidate_labels` must be a list of 1 to {MAX_LABELS} labels")
    if not all(map(is_short_text, [*labels, template])):
        raise Refusal(f"labels and the template must have 1 to {MAX_LABEL_CHARACTERS} characters")
    # The template goes to str.format, where any other field could ask for gigabytes of padding.
    if "{}" not in template or template.count("{") + template.count("}") != 2:
        raise Refusal("`hypothesis_template` must have one {} and no other braces")
    return Query(text, labels, template, bool(parameters.get("multi_label")))


class Server(ThreadingHTTPServer):
    request_queue_size = MAX_WAITING

    def __init__(self, address: tuple[str, int], classify: Classify) -> None:
        super().__init__(address, Handler)
        self._classify = classify
        self._places = threading.Semaphore(MAX_WAITING)
        self._model_lock = threading.Lock()

    def classify(self, query: Query) -> dict[str, Any]:
        """One at a time: the tokenizer is not thread-safe, and the model uses every core."""
        if not self._places.acquire(blocking=False):
            raise Refusal("too many requests are waiting", HTTPStatus.SERVICE_UNAVAILABLE)
        try:
            with self._model_lock:
                return self._classify(query)
        finally:
            self._places.release()


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    timeout = IDLE_SECONDS
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path == "/healthz":
            self.send_json(HTTPStatus.OK, {"status": "ok"})
        else:
            self.send_json(HTTPStatus.NOT_FOUND, {"error": "POST a query, or GET /healthz"})

    def do_POST(self) -> None:
        try:
            self.send_json(HTTPStatus.OK, self.server.classify(read_query(self.read_body())))
        except Refusal as refusal:
            self.send_json(refusal.status, {"error": str(refusal)})

    def read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            raise Refusal("send a Content-Length", HTTPStatus.LENGTH_REQUIRED)
        if int(length) > MAX_BODY_BYTES:
            raise Refusal(f"send at most {MAX_BODY_BYTES} bytes", HTTPStatus(413))
        return self.rfile.read(int(length))

    def send_json(self, status: HTTPStatus, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status != HTTPStatus.OK:
            self.send_header("Connection", "close")  # Its body may not have been read.
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def load_model(name: str, device: str) -> Classify:
    from transformers import pipeline  # Here, so that --help and the tests need no PyTorch.

    model = pipeline("zero-shot-classification", model=name, device=device)
    return lambda query: dict(
        model(
            query.text,
            candidate_labels=query.labels,
            hypothesis_template=query.template,
            multi_label=query.multi_label,
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a zero-shot text classifier.")
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=8090, help="default: %(default)s")
    parser.add_argument("--model", default=MODEL, help="a Hub name or folder")
    parser.add_argument("--device", default="cpu", help="such as cuda:0 (default: %(default)s)")
    args = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        try:
            server = Server((args.host, args.port), load_model(args.model, args.device))
        except OSError as error:
            sys.exit(f"cannot serve {args.model} on {args.host}:{args.port}: {error}")
        print(f"serving {args.model} at http://{args.host}:{server.server_port}", file=sys.stderr)
        server.serve_forever()


if __name__ == "__main__":
    main()
