"""A tool's child processes, none of which outlives it."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 15
PR_SET_PDEATHSIG = 1

Command = list[str | Path]


class Failed(Exception):
    """A step did not work. The message is one line, and `log` may have the cause."""

    def __init__(self, message: str, log: Path | None = None) -> None:
        super().__init__(message)
        self.log = log


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return int(holder.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_serving(url: str) -> bool:
    """An inference server may listen long before its model is loaded."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def child(command: Command, output: IO[bytes] | int | None) -> Iterator[subprocess.Popen[bytes]]:
    """A process group of its own keeps Ctrl-C from it, so that children stop in order."""
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        process_group=0,
        preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM)),
    )
    try:
        yield process
    finally:
        process.terminate()
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_TIMEOUT_S)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def server(command: Command, log: Path, is_ready: Callable[[], bool]) -> Iterator[None]:
    deadline = time.monotonic() + START_TIMEOUT_S
    with log.open("wb") as output, child(command, output) as process:
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failed(f"{Path(command[0]).name} did not start; see {log}", log)
            time.sleep(0.05)
        yield
