"""JSON over HTTP to one replica, reached as the workers reach it."""

import http.client
import json
import os
import select
import socket
import ssl
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

REPLY_TIMEOUT_S = 30
LOAD_TIMEOUT_S = 1800
PING_EVERY_S = 10
MAX_REPLY_BYTES = 16 << 20
MAX_QUOTED_CHARACTERS = 400


class Away(Exception):
    """The replica does not answer, or a gateway says that it is not there."""


class Refused(Exception):
    """The replica answers, but does not do as it is asked."""

    def __init__(self, why: str, status: int = 0) -> None:
        super().__init__(why)
        self.status = status


@dataclass(frozen=True)
class Endpoint:
    url: str  # With its /v1.
    address: str | None  # Where to connect, in place of the URL's host.
    api_key_var: str
    ca_file: str | None

    @property
    def name(self) -> str:
        """As the run names it."""
        if not self.address:
            return self.url
        parts = urlsplit(self.url)
        host = f"[{self.address}]" if ":" in self.address else self.address
        return parts._replace(netloc=host + (f":{parts.port}" if parts.port else "")).geturl()

    def get(self, path: str) -> Any:
        return self._ask("GET", path, None, REPLY_TIMEOUT_S)

    def get_if_there(self, path: str) -> Any:
        """None if it has no such route."""
        try:
            return self.get(path) or {}
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    def post(self, path: str, **body: object) -> Any:
        return self._ask("POST", path, json.dumps(body).encode(), LOAD_TIMEOUT_S)

    def _ask(self, method: str, path: str, body: bytes | None, timeout_s: float) -> Any:
        """A path that begins with a slash sits beside /v1, and any other under it."""
        key = os.environ.get(self.api_key_var, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise Refused(f"${self.api_key_var} must hold the API key alone")
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        parts = urlsplit(self.url)
        base = parts.path.rstrip("/")
        target = base.removesuffix("/v1") + path if path[0] == "/" else f"{base}/{path}"
        target += f"{'&' if '?' in path else '?'}{parts.query}" if parts.query else ""
        try:
            with closing(self._connect()) as connection:
                connection.request(method, target, body, headers)
                if body:
                    self._wait_while_alive(connection.sock, timeout_s)
                reply = connection.getresponse()
                text = reply.read(MAX_REPLY_BYTES).decode(errors="replace")
        except ssl.SSLCertVerificationError as error:
            raise Refused(f"{error}; name its authority in ca_file under [inference]") from None
        except (OSError, http.client.HTTPException) as error:
            raise Away(str(error) or type(error).__name__) from None
        if reply.status >= 300:
            quoted = (text.replace(key, "***") if key else text)[:MAX_QUOTED_CHARACTERS]
            why = f"{method} {path.partition('?')[0]} gave HTTP {reply.status}: {quoted!r}"
            raise Away(why) if 502 <= reply.status <= 504 else Refused(why, reply.status)
        try:
            return json.loads(text)
        except ValueError:
            return text  # Some routes answer in words.

    def _connect(self) -> http.client.HTTPConnection:
        parts = urlsplit(self.url)
        host, is_secure = parts.hostname or "", parts.scheme == "https"
        connection = http.client.HTTPConnection(host, parts.port or (443 if is_secure else 80))
        try:
            context = ssl.create_default_context(cafile=self.ca_file) if is_secure else None
        except OSError as error:
            raise Refused(f"the trainer needs the run's ca_file, {self.ca_file}: {error}") from None
        plain = socket.create_connection((self.address or host, connection.port), REPLY_TIMEOUT_S)
        connection.sock = context.wrap_socket(plain, server_hostname=host) if context else plain
        return connection

    def _wait_while_alive(self, connection: socket.socket, timeout_s: float) -> None:
        """Loading takes minutes, but a replica that froze should not be given that long."""
        deadline = time.monotonic() + timeout_s
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        while not poller.poll(PING_EVERY_S * 1000) and time.monotonic() < deadline:
            self.get("models")
        # TLS makes a socket readable before any reply.
        connection.settimeout(max(deadline - time.monotonic(), 1))
