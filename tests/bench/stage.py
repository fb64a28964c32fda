"""The servers that every measurement shares, and the meters."""

import contextlib
import json
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from harness import BINARY, Rollq
from pipeline import Run
from servers import RedisServer, Sim

PROGRAMS = BINARY.parent / "tests"
GROUP = 8
PATIENCE = 300


def cpu_seconds(pid):
    """User and system time of all threads. The clock is what clock_getcpuclockid() returns."""
    return time.clock_gettime(~pid << 3 | 2)


def family_cpu_seconds(pid):
    """With its children, running or ended."""
    running = sum(map(cpu_seconds, with_children([pid])))
    ended = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[13:15]
    return running + sum(map(int, ended)) / os.sysconf("SC_CLK_TCK")


def megabytes(pid, field="VmHWM"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def with_children(pids):
    children = (Path(f"/proc/{pid}/task/{pid}/children").read_text().split() for pid in pids)
    return [*pids, *(int(child) for each in children for child in each)]


def print_table(header, rows):
    if rows:
        for row in [header, ["---"] * len(header), *rows]:
            print("|", " | ".join(map(str, row)), "|")
        print()


@dataclass
class Cost:
    seconds: float
    cpu: float
    redis_cpu: float
    peak_mb: float
    startup_cpu: float


class Meter:
    """What some processes and their children use from now on. What they have used so far is their
    start-up."""

    def __init__(self, stage, *pids):
        self._pids, self._redis = pids, stage.redis.process.pid
        self._start = self._clocks()

    def _clocks(self):
        return time.monotonic(), sum(map(family_cpu_seconds, self._pids)), cpu_seconds(self._redis)

    def read(self):
        used = (now - then for now, then in zip(self._clocks(), self._start, strict=True))
        return Cost(*used, sum(map(megabytes, with_children(self._pids))), self._start[1])


@dataclass
class Verdict:
    """One target. `met` is None if it could not be measured."""

    measure: str
    target: str
    result: str
    met: bool | None


class Stage:
    def __init__(self, folder, *redis_flags):
        self.folder = folder
        self.rollq = Rollq(folder, folder)
        self.redis = RedisServer(folder, redis_flags)
        self.redis.start()

    def close(self):
        self.redis.kill()
        self.rollq.close()

    @staticmethod
    def data(name):
        """The folder of a real data set, or None."""
        root = os.environ.get("ROLLQ_TEST_DATA")
        return Path(root, "data", name).resolve() if root else None

    @contextlib.contextmanager
    def sim(self, tokens, in_flight=0, delay_ms=0):
        """Replies take 0.1 ms for each rollout in flight, give or take half, and so overlap."""
        delay = delay_ms + in_flight / 20
        flags = ["--tokens", tokens, "--delay", delay, "--jitter", in_flight / 10]
        with contextlib.closing(Rollq(self.folder, self.scratch())) as rollq:
            yield Sim(rollq, flags).url

    @contextlib.contextmanager
    def run(self, url, **settings):
        """A run in an empty Redis, whose processes end with the block."""
        self.redis.client.flushall()
        with contextlib.closing(Rollq(self.folder, self.scratch())) as rollq:
            yield Run(rollq, self.redis.url, url, **{"rollouts_per_example": GROUP} | settings)

    def scratch(self):
        path = self.folder / f"logs-{time.monotonic_ns()}"
        path.mkdir()
        return path

    def questions(self, count, words):
        """An [[env]] of multiple-choice questions."""
        path = self.folder / f"questions-{count}-{words}.jsonl"
        filler = " ".join(["why", "do", "old", "oaks", "bend"][i % 5] for i in range(words))
        choices = {"label": list("ABCD"), "text": ["wind", "rain", "sun", "snow"]}
        with path.open("w") as file:
            for n in range(count):
                row = {"id": str(n), "question": f"Case {n}: {filler}?", "choices": choices}
                print(json.dumps(row | {"answerKey": "ABCD"[n % 4]}), file=file)
        return {"id": "ai2-arc", "args": {"data": path}}

    def measure_peer(self, *command):
        """A peer prints "ready" and "done", and waits for a line after each. Returns its cost, and
        what else it printed."""
        self.redis.client.flushall()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(list(map(str, command)), env=self.rollq.env, **pipes) as peer:
            try:
                assert peer.stdout.readline() == "ready\n", f"{command} did not start"
                meter = Meter(self, peer.pid)
                print(file=peer.stdin, flush=True)
                assert peer.stdout.readline() == "done\n", f"{command} did not finish"
                cost = meter.read()
                output, _ = peer.communicate("\n", PATIENCE)
                assert peer.returncode == 0, f"{command} failed"
                return cost, output
            finally:
                peer.kill()
