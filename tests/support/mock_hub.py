"""A local server that stands in for the Hugging Face Hub."""

import contextlib
import os
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RESET = "reset"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        faults = self.server.faults
        reply = faults.pop(0) if faults else self.server.routes.get(self.path, (404, {}, b""))
        if reply == RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            os.close(self.connection.detach())
            return
        status, headers, body = reply
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:4])
        self.server.may_finish.wait()
        self.wfile.write(body[4:])

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def mock_hub():
    """`routes` gives each path its (status, headers, body), and `requests` has each path asked for
    with its Authorization header. While `may_finish` is clear, a body stops after four bytes.
    The first requests get the replies in `faults`, each of which may be RESET."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes, server.requests, server.may_finish = {}, [], threading.Event()
        server.faults = []
        server.may_finish.set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.may_finish.set()
            server.shutdown()
