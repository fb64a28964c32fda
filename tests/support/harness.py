"""Processes, ports and waiting, for tests that drive the real program."""

import contextlib
import functools
import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("ROLLQ_BINARY", ROOT / "build/rollq")).resolve()
TIMEOUT = 60

# Waiting tests share the CPU with working ones, so a costly condition is asked less often.
MIN_PAUSE_S, MAX_PAUSE_S, PAUSE_FOR_EACH_CPU_S = 0.01, 0.2, 30

# Below the ephemeral range, so that no outgoing connection takes a port before its server does.
PORT_BLOCKS = range(12000, 32000, 200)

SANITIZER_REPORT = re.compile(r"(ERROR|SUMMARY): \w+Sanitizer|:\d+:\d+: runtime error: ")
PRIVATE_VARIABLES = re.compile(r"REDIS_|OPENAI_|HF_|ROLLQ_HTTP_TOKEN$")


def wait_until(condition, what, timeout=TIMEOUT):
    """Returns the first true result of `condition()`. `what` is text or a function giving it."""
    deadline = time.monotonic() + timeout
    while True:
        cpu_before = time.thread_time()
        if result := condition():
            return result
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        pause = PAUSE_FOR_EACH_CPU_S * (time.thread_time() - cpu_before)
        time.sleep(min(max(pause, MIN_PAUSE_S), MAX_PAUSE_S))


def _bind(port):
    holder = socket.socket()
    try:
        holder.bind(("127.0.0.1", port))
    except OSError:
        holder.close()
        return None
    return holder


@functools.cache
def _port_block():
    """Holding a block's first port keeps every other test process out of that block."""
    for first in PORT_BLOCKS:
        if holder := _bind(first):
            return holder, itertools.cycle(range(first + 1, first + PORT_BLOCKS.step))
    raise AssertionError("every block of test ports is taken")


def free_port():
    _, ports = _port_block()
    for port in itertools.islice(ports, PORT_BLOCKS.step):
        if holder := _bind(port):
            holder.close()
            return port
    raise AssertionError("every port in this process's block is taken")


def made_python(name):
    path = ROOT / ".tools/pythons" / name / "bin/python"
    assert path.exists(), f"there is no {path}; `./run pythons` makes it"
    return path


def tcp_address(port):
    """As ZeroMQ writes it."""
    return f"tcp://127.0.0.1:{port}"


class Process:
    """A running program, in a process group of its own, with its output kept in files."""

    def __init__(self, command, files, env=None, cwd=None, input=None):
        self.command = [str(word) for word in command]
        stdin, self._stdout, self._stderr = (Path(f"{files}.{e}") for e in ("in", "out", "log"))
        stdin.write_bytes(input if isinstance(input, bytes) else (input or "").encode())
        with stdin.open() as i, self._stdout.open("w") as o, self._stderr.open("w") as e:
            # Linux shares the CPU out by session first, so new sessions would starve the mocks.
            self._child = subprocess.Popen(
                self.command, stdin=i, stdout=o, stderr=e, env=env, cwd=cwd, process_group=0
            )
        self.pid = self._child.pid
        self._killed = False

    def __str__(self):
        return f"`{' '.join(self.command)[:500]}`, which logged:\n{self.log[-6000:]}"

    @property
    def out(self):
        return self._stdout.read_bytes().decode(errors="replace")

    @property
    def log(self):
        return self._stderr.read_bytes().decode(errors="replace")

    @property
    def running(self):
        return self._child.poll() is None

    def wait_for(self, condition, what, timeout=TIMEOUT):
        """Like wait_until, but fails at once if the process ends first."""

        def check():
            was_running = self.running
            result = condition()
            assert result or was_running, f"no {what} before the end of {self}"
            return result

        return wait_until(check, lambda: f"{what} from {self}", timeout)

    def wait_for_log(self, text, timeout=TIMEOUT):
        self.wait_for(lambda: text in self.log, repr(text), timeout)

    def wait(self, status=0, timeout=TIMEOUT):
        """Returns the exit status, which must be `status` unless that is None."""
        # With a timeout, Popen.wait polls.
        waiter = threading.Thread(target=self._child.wait, daemon=True)
        waiter.start()
        waiter.join(timeout)
        actual = self._child.returncode
        assert actual is not None, f"waited {timeout} s for the end of {self}"
        assert status in (None, actual), f"status {actual}, not {status}, from {self}"
        return actual

    def signal(self, number=signal.SIGTERM):
        self._child.send_signal(number)

    def stop(self, status=0, timeout=TIMEOUT):
        self.signal()
        return self.wait(status, timeout)

    def kill(self):
        """SIGKILL for the process and the children in its group."""
        if not self._killed:
            self._killed = True
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self._child.wait()


class Rollq:
    """Runs the program under test. In `env`, a value of None removes the variable."""

    def __init__(self, cwd, scratch, binary=BINARY):
        self.binary = binary
        self.env = {k: v for k, v in os.environ.items() if not PRIVATE_VARIABLES.match(k)}
        self.env["XDG_CACHE_HOME"] = str(scratch / "cache")
        self.env["ROLLQ_PYTHON"] = sys.executable
        self.env["PYTHONPATH"] = str(ROOT / "client")
        self.cwd = cwd
        self._scratch = scratch
        self._processes = []

    def __call__(self, *args, status=0, timeout=TIMEOUT, **options):
        process = self.start(*args, **options)
        actual = process.wait(status, timeout)
        return subprocess.CompletedProcess(process.command, actual, process.out, process.log)

    def start(self, *args, **options):
        return self.start_program(self.binary, *args, **options)

    def start_program(self, *command, env=None, cwd=None, input=None):
        """Any other program, with the same surroundings and the same clean-up."""
        env = {k: str(v) for k, v in (self.env | (env or {})).items() if v is not None}
        files = self._scratch / str(len(self._processes))
        self._processes.append(Process(command, files, env, cwd or self.cwd, input))
        return self._processes[-1]

    def close(self):
        for process in self._processes:
            process.kill()
        for process in self._processes:
            assert not SANITIZER_REPORT.search(process.log + process.out), (
                f"a sanitizer report from {process}"
            )
