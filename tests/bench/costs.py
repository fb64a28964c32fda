"""What a rollout costs a worker, the broker and Redis when they are set up as for production.

It is one run on the sample data, with ids and logprobs, CURVE, metrics and `appendfsync always`,
but no TLS. CPU is user plus system time, without the children that rewrite Redis's log. Costs are
higher than in rollouts.py: replies arrive one by one, so caches are cold and idle timers count.
"""

import contextlib
import tempfile
from pathlib import Path

from rollq import Feed
from servers import DURABLE, Sim
from stage import GROUP, Stage, cpu_seconds, megabytes, print_table

STEPS, BATCH = 8, 1024
ROLLOUTS = STEPS * BATCH
ENVIRONMENTS = ["ai2-arc", "bio-search-l2"]
# Slow replies, so that they arrive one by one, as from a real server.
SIMULATOR = ["--tokens", 1000, "--delay", 1000, "--jitter", 2000]


def train(run):
    """Reads every step, as a trainer would, and returns the number of tokens."""
    tokens = 0
    with Feed(run.redis_url, run.name) as feed:
        for batch in feed:
            tokens += sum(len(s.token_ids) for rollout in batch.rollouts for s in rollout.segments)
            feed.announce(batch.step)
    return tokens


def redis_bytes(run):
    def entry_bytes(stream):
        return run.redis.memory_usage(run.key(stream), 0) / run.redis.xlen(run.key(stream))

    traffic = run.redis.info("stats")
    return {
        "Redis memory, kB a group": entry_bytes("groups") / 1e3,
        "Ledger, bytes a group": entry_bytes("ledger"),
        "Into Redis, kB a group": traffic["total_net_input_bytes"] * GROUP / ROLLOUTS / 1e3,
        "Out of Redis, kB a group": traffic["total_net_output_bytes"] * GROUP / ROLLOUTS / 1e3,
    }


def measure(stage, environment):
    stage.rollq("keygen", "keys")
    flags = ["--keys", "keys", "--stay", "--http=127.0.0.1:0"]
    settings = {"max_steps": STEPS, "batch_size": BATCH, "sampling": {"max_tokens": 1024}}
    env = {"id": environment, "args": {"data": "sample"}}
    with stage.run(Sim(stage.rollq, SIMULATOR).url, env=[env], **settings) as run:
        broker = run.start_broker(*flags)
        broker.wait_for_log("serving the run")
        worker = run.start_worker("-c", BATCH, *flags)
        processes = {"Worker": worker, "Broker": broker, "Redis": stage.redis.process}
        before = {name: cpu_seconds(process.pid) for name, process in processes.items()}
        costs = {"Tokens a rollout, with the prompt": train(run) / ROLLOUTS}
        for name, process in processes.items():
            spent = cpu_seconds(process.pid) - before[name]
            costs[f"{name} CPU, µs a rollout"] = spent / ROLLOUTS * 1e6
        costs[f"Worker's peak memory at {BATCH:,} rollouts, MB"] = megabytes(worker.pid)
        return costs | redis_bytes(run)


def main():
    columns = []
    for environment in ENVIRONMENTS:
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.closing(Stage(Path(folder), *DURABLE)) as stage,
        ):
            columns.append(measure(stage, environment))
    rows = [[name, *(f"{column[name]:,.0f}" for column in columns)] for name in columns[0]]
    print_table(["", *ENVIRONMENTS], rows)


main()
