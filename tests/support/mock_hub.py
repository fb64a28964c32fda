"""A local server that stands in for the Hugging Face Hub."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status, headers, body = self.server.routes.get(self.path, (404, {}, b""))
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
    with its Authorization header. While `may_finish` is clear, a body stops after four bytes."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes, server.requests, server.may_finish = {}, [], threading.Event()
        server.may_finish.set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.may_finish.set()
            server.shutdown()
