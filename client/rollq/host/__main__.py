"""The host's process: it keeps the protocol's pipes to itself, and does not outlive rollq."""

import atexit
import faulthandler
import os
import select
import signal
import sys
import time
from typing import BinaryIO

from .forks import start_processes_in_turn
from .server import serve

CLEANUP_SECONDS = 10

# Nothing leaves the machine unless the user asks for it.
QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ANONYMIZED_TELEMETRY": "False",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
}


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """What an environment prints then goes to the log."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return requests, replies


def _post_guard(requests: BinaryIO, replies: BinaryIO) -> None:
    """Once rollq is gone, kills the host and its children. No thread could: a blocked host may
    hold the interpreter's lock."""
    host = os.getpid()
    if os.getpgrp() != host or os.fork():
        return
    replies.close()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    hangup = select.poll()
    hangup.register(requests, select.POLLHUP)
    hangup.poll()
    deadline = time.monotonic() + CLEANUP_SECONDS
    while os.getppid() == host and time.monotonic() < deadline:
        time.sleep(0.02)
    os.killpg(host, signal.SIGKILL)


def main() -> None:
    if sys.stdin.isatty():
        sys.exit("rollq starts this host itself; try `rollq env check NAME`")
    # `python -m` adds the working folder, which nobody has allowed.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    requests, replies = _take_pipes()
    _post_guard(requests, replies)
    start_processes_in_turn()
    faulthandler.enable()
    serve(requests, replies)
    # Threads that an environment left behind would hold up an ordinary exit.
    atexit._run_exitfuncs()
    sys.stderr.flush()
    os._exit(0)


main()
