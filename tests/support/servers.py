"""The real servers that system tests talk to."""

import os
import shutil
from urllib.parse import urlsplit

import redis

from harness import Process, free_port, wait_until

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def redis_program():
    program = (
        os.environ.get("ROLLQ_TEST_REDIS")
        or shutil.which("valkey-server")
        or shutil.which("redis-server")
    )
    assert program, "no valkey-server or redis-server was found; set ROLLQ_TEST_REDIS"
    return program


class RedisServer:
    """Saves nothing unless `extra_args` say so. A restart keeps the port and the folder."""

    def __init__(self, folder, extra_args=(), program=None, password=None):
        self.folder = folder
        self.port = free_port()
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        self.process = None
        self._command = [program or redis_program(), "--bind", "127.0.0.1", "--port", self.port]
        self._command += ["--save", "", "--dir", folder, *extra_args]
        if password:
            self._command += ["--requirepass", password]

    def start(self):
        process = self.process = Process(self._command, self.folder / "server")
        process.wait_for(lambda: "ready to accept" in process.out.lower(), "readiness")

    def kill(self):
        self.client.connection_pool.disconnect()
        if self.process:
            self.process.kill()


def wait_for_replica(primary, replica):
    primary.client.incr("marker")
    marker = primary.client.get("marker")

    def has_caught_up():
        try:
            return replica.client.get("marker") == marker
        except redis.BusyLoadingError:
            return False

    wait_until(has_caught_up, "the replica")


def start_pair(start_redis):
    primary = start_redis("--repl-diskless-sync-delay", 0)
    replica = start_redis("--replicaof", "127.0.0.1", primary.port)
    wait_for_replica(primary, replica)
    return primary, replica


class Sim:
    """`rollq sim`. `url` ends with /v1. A restart keeps the port."""

    def __init__(self, rollq, flags, port=None):
        self.port = free_port() if port is None else port
        self._rollq = rollq
        self.start(*flags)

    def start(self, *flags):
        process = self.process = self._rollq.start("sim", "--port", self.port, *flags)
        process.wait_for(lambda: process.out.endswith("\n"), "base URL")
        self.url = process.out.strip()
        self.port = urlsplit(self.url).port

    def kill(self):
        self.process.kill()
