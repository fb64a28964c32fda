"""Lets an environment fork, as process pools do, inside a host that has threads and a loop."""

import functools
import os
import signal
import subprocess
import threading
from collections.abc import Callable
from typing import Any

_starting = threading.RLock()


def _in_turn(start: Callable[..., Any]) -> Any:
    @functools.wraps(start)
    def wrapper(*args: Any, **options: Any) -> Any:
        with _starting:
            return start(*args, **options)

    return wrapper


def start_processes_in_turn() -> None:
    """A child forked while another thread starts a command would hold that command's pipes open,
    and the thread would wait for as long as the child lives. Not done with `register_at_fork`,
    whose hooks take other locks first."""
    os.fork = _in_turn(os.fork)
    subprocess.Popen.__init__ = _in_turn(subprocess.Popen.__init__)  # type: ignore[method-assign]


def heed_sigterm() -> None:
    """A forked child would otherwise ignore `terminate`, or pass the signal on to the host."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
