"""TCP proxies on loopback, for cutting connections and for watching what crosses them."""

import contextlib
import socket
import threading
import time

from harness import free_port, tcp_address


def _spawn(target, *args):
    threading.Thread(target=target, args=args, daemon=True).start()


class Link:
    """One client's connection, and the proxy's own to the server."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def cut(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """Forwards `port` to `target`, a port that may be changed. While `blocked`, it hangs up on
    whoever connects. With `record`, `traffic` gathers the bytes of both directions."""

    def __init__(self, target, record=False):
        self.target = target
        self.blocked = False
        self.traffic = bytearray() if record else None
        self.port = free_port()
        self.address = tcp_address(self.port)
        self._links = set()
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=128)
        _spawn(self._accept)

    def cut(self):
        for link in list(self._links):
            link.cut()

    def block(self):
        self.blocked = True
        self.cut()

    def unblock(self):
        self.blocked = False

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.block()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _spawn(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.socket() as server:
            server.connect(("127.0.0.1", self.target))
            link = Link(client, server)
            self._links.add(link)
            if not self.blocked:
                replies = threading.Thread(target=self._pump, args=(self._down, link), daemon=True)
                replies.start()
                self._pump(self._up, link)
                replies.join()
            self._links.discard(link)

    def _pump(self, direction, link):
        with contextlib.suppress(OSError, EOFError):
            direction(link)
        link.cut()

    def _copy(self, source, sink):
        while data := source.recv(1 << 16):
            if self.traffic is not None:
                self.traffic += data
            sink.sendall(data)

    def _up(self, link):
        self._copy(link.client, link.server)

    def _down(self, link):
        self._copy(link.server, link.client)


class SlowProxy(Proxy):
    """A narrow link towards the server, with next to no buffer."""

    def __init__(self, target, bytes_per_s):
        super().__init__(target)
        self._bytes_per_s = bytes_per_s
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)

    def _up(self, link):
        while data := link.client.recv(8192):
            link.server.sendall(data)
            time.sleep(len(data) / self._bytes_per_s)


def _read_command(stream):
    def line():
        text = stream.readline()
        if not text.endswith(b"\r\n"):
            raise EOFError
        return text

    words = []
    for _ in range(int(line()[1:])):
        words.append(stream.read(int(line()[1:])))
        line()
    return words


class RedisProxy(Proxy):
    """`edit_script` may change each script as it is loaded."""

    def __init__(self, target, edit_script=None):
        super().__init__(target)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.lost_replies = 0
        self._edit_script = edit_script
        self._doomed = threading.Semaphore(0)

    def lose_commit_reply(self):
        """The next commit that Redis accepts has its connection cut in place of the reply."""
        self._doomed.release()

    def _up(self, link):
        if not self._edit_script:
            return super()._up(link)
        with link.client.makefile("rb") as stream:
            while words := _read_command(stream):
                if words[:2] == [b"SCRIPT", b"LOAD"]:
                    words[2] = self._edit_script(words[2])
                parts = (b"$%d\r\n%s\r\n" % (len(word), word) for word in words)
                link.server.sendall(b"*%d\r\n" % len(words) + b"".join(parts))

    def _down(self, link):
        while data := link.server.recv(1 << 16):
            if b"$5\r\nended\r\n" in data and self._doomed.acquire(blocking=False):
                self.lost_replies += 1
                return
            link.client.sendall(data)
