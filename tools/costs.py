"""Measure what one rollout costs a worker, the broker and Redis, for sizing a deployment.

CPU time is each process's own, from /proc, so it does not count waiting for a busy machine.
"""

import contextlib
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import redis

from rollq import Feed

PROGRAM = Path(__file__).resolve().parents[1] / "build/rollq"
STEPS, BATCH, GROUP = 8, 1024, 8
ROLLOUTS = STEPS * BATCH
ENVIRONMENTS = ["ai2-arc", "bio-search-l2"]
# Slow replies, so that they arrive one by one, as from a real server.
SIMULATOR = ["sim", "--port=0", "--tokens=1000", "--delay=1000", "--jitter=2000"]
RUN_FILE = f"""
model = "sim"
max_steps = {STEPS}
batch_size = {BATCH}
rollouts_per_example = {GROUP}
sampling = {{ max_tokens = 1024 }}
"""

Process = subprocess.Popen[str]


@contextlib.contextmanager
def running(*command: object) -> Iterator[Process]:
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def cpu_seconds(process: Process) -> float:
    """User and system time, with that of ended children, such as a rewrite of Redis's log."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def peak_bytes(process: Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def train(feed: Feed) -> int:
    """Reads every step, as a trainer would, and returns the number of tokens."""
    tokens = 0
    for batch in feed:
        tokens += sum(len(s.token_ids) for rollout in batch.rollouts for s in rollout.segments)
        feed.announce(batch.step)
    return tokens


def redis_costs(url: str) -> dict[str, float]:
    client: Any = redis.Redis.from_url(url)
    traffic = client.info("stats")
    groups, ledger = "rollq:{costs}:groups", "rollq:{costs}:ledger"
    return {
        "Redis memory, kB a group": client.memory_usage(groups, 0) / client.xlen(groups) / 1e3,
        "Ledger, bytes a group": client.memory_usage(ledger, 0) / client.xlen(ledger),
        "Into Redis, kB a group": traffic["total_net_input_bytes"] * GROUP / ROLLOUTS / 1e3,
        "Out of Redis, kB a group": traffic["total_net_output_bytes"] * GROUP / ROLLOUTS / 1e3,
    }


def measure(environment: str, base_url: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def start(*command: object) -> Process:
            return stack.enter_context(running(*command))

        file, keys = Path(folder, "costs.toml"), Path(folder, "keys")
        file.write_text(f'{RUN_FILE}[[env]]\nid = "{environment}"\nargs = {{ data = "sample" }}\n')
        subprocess.run([PROGRAM, "keygen", keys], check=True, stdout=subprocess.DEVNULL)
        port, address = free_port(), f"tcp://127.0.0.1:{free_port()}"
        url = f"redis://127.0.0.1:{port}"
        storage = ["--dir", folder, "--save", "", "--appendonly", "yes", "--logfile", "log"]
        server = start("valkey-server", "--bind", "127.0.0.1", "--port", port, *storage)
        common = ["--redis", url, "--keys", keys, "--stay", "--http=127.0.0.1:0"]
        broker = start(PROGRAM, "broker", file, "-b", base_url, "--bind", address, *common)
        feed = stack.enter_context(Feed(url, "costs"))
        feed.info()
        worker = start(PROGRAM, "worker", "--broker", address, "-c", BATCH, *common)

        processes = {"Worker": worker, "Broker": broker, "Redis": server}
        before = {name: cpu_seconds(process) for name, process in processes.items()}
        costs = {"Tokens a rollout, with the prompt": train(feed) / ROLLOUTS}
        for name, process in processes.items():
            spent = cpu_seconds(process) - before[name]
            costs[f"{name} CPU, microseconds a rollout"] = spent / ROLLOUTS * 1e6
        costs[f"Worker's peak memory at {BATCH} rollouts, MB"] = peak_bytes(worker) / 1e6
        return costs | redis_costs(url)


def main() -> None:
    with running(PROGRAM, *SIMULATOR) as simulator:
        assert simulator.stdout
        base_url = simulator.stdout.readline().strip()
        columns = [measure(environment, base_url) for environment in ENVIRONMENTS]
    print("| |", " | ".join(ENVIRONMENTS), "|")
    print("|---" * (len(columns) + 1) + "|")
    for name in columns[0]:
        print("|", name, "|", " | ".join(f"{column[name]:,.0f}" for column in columns), "|")


if __name__ == "__main__":
    main()
