"""What a cluster spreads, what confirmations and rewinds cost, and whether memory levels off.

All processes share this machine, over loopback. The server is the toolchain's Valkey.

spreading   One job on one Redis and on three primaries, in turn: medians, with their range. The
            busiest primary is the run's node. It also holds a ninth of the records, so a group's
            fixed cost is its figure less that share of a record's, which the other primaries show.
confirming  One run of each, with rollouts of 1,000 tokens; the last column with steps of one group.
rewinding   A stream of 160,000 groups, rewound by one step and then by 149 more.
lasting     A million short tasks on the default budgets, with a trainer. A cluster's memory swings
            with the records that await the next sweep.
"""

import contextlib
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from harness import Rollq, free_port, wait_until
from pipeline import SAMPLE, Run
from redis_cluster import RedisCluster
from rollq import Feed
from servers import DURABLE, RedisServer, Sim, wait_for_replica
from stage import GROUP, PATIENCE, cpu_seconds, megabytes, print_table

BATCH = 1024
REPEATS = 5
LONG_ROLLOUTS = {"env": [SAMPLE], "sampling": {"max_tokens": 1024}, "rollouts_per_example": GROUP}
# As in costs.py: replies arrive one by one, as from a real server.
SLOW_SERVER = ["--tokens", 1000, "--delay", 1000, "--jitter", 2000]
EVERYSEC = ("--appendonly", "yes", "--appendfsync", "everysec")


@contextlib.contextmanager
def deployment(flags=(), is_cluster=False, replicas=False):
    """Yields the program, the store's URL and its primaries."""
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        rollq = cleanup.enter_context(contextlib.closing(Rollq(folder, folder)))
        store = RedisCluster(folder, flags, replicas) if is_cluster else RedisServer(folder, flags)
        cleanup.callback(store.kill)
        store.start()
        if replicas and not is_cluster:
            (folder / "replica").mkdir()
            replica = RedisServer(folder / "replica", ["--replicaof", "127.0.0.1", store.port])
            cleanup.callback(replica.kill)
            store.client.config_set("repl-diskless-sync-delay", 0)
            replica.start()
            wait_for_replica(store, replica)
        yield rollq, store.url, store.primaries() if is_cluster else [store]


def usage(node):
    """CPU seconds, and bytes in and out, without those to its replicas."""
    stats = node.client.info("stats")
    traffic = stats["total_net_input_bytes"] + stats["total_net_output_bytes"]
    return cpu_seconds(node.process.pid), traffic - stats["total_net_repl_output_bytes"]


def train(rollq, url, nodes, simulator, steps, batch=BATCH, **settings):
    """For each node, its µs and bytes for each group; and the rollouts a second. A trainer reads
    every step."""
    sizes = {"max_steps": steps + 1, "batch_size": batch}
    run = Run(rollq, url, Sim(rollq, simulator).url, **LONG_ROLLOUTS | sizes | settings)
    run.start_broker().wait_for_log("serving the run")
    run.start_worker("-c", 2 * batch)
    with Feed(url, run.name) as feed:
        feed.take(1)
        before, began = [usage(node) for node in nodes], time.monotonic()
        groups = -feed.info().delivered
        for taken in feed:
            feed.announce(taken.step)
        groups += feed.info().delivered
    rate = groups * GROUP / (time.monotonic() - began)
    used = zip(map(usage, nodes), before, strict=True)
    return [(1e6 * (n[0] - b[0]) / groups, (n[1] - b[1]) / groups) for n, b in used], rate


def compare(*load):
    """The rate, one Redis's µs, and the µs and share of the bytes of each primary in turn."""
    with deployment(DURABLE) as parts:
        [(alone, _)], rate = train(*parts, *load)
    with deployment(DURABLE, is_cluster=True) as parts:
        nodes, _ = train(*parts, *load)
    cpus, sizes = zip(*sorted(nodes, reverse=True), strict=True)
    return rate, alone, *cpus[:2], cpus[0] / alone, sizes[0] / sum(sizes), max(sizes) / sum(sizes)


def spreading():
    loads = {"Replies one by one": (SLOW_SERVER, 10), "Flat out": (["--tokens", 1000], 40)}
    formats = {
        "Rollouts a second": "{:,.0f}",
        "One Redis, µs a group": "{:,.0f}",
        "The busiest primary, µs a group": "{:,.0f}",
        "The next, µs a group": "{:,.0f}",
        "Busiest / one": "{:.2f}",
        "Its share of the bytes": "{:.0%}",
        "The largest share of the bytes": "{:.0%}",
    }
    rows = [[name] for name in formats]
    for load in loads.values():
        trials = zip(*(compare(*load) for _ in range(REPEATS)), strict=True)
        for row, form, values in zip(rows, formats.values(), trials, strict=True):
            middle, low, high = (form.format(pick(values)) for pick in (median, min, max))
            row.append(f"{middle} ({low} to {high})")
    print_table(["", *loads], rows)


def confirming():
    cases = {
        "No wait, with a replica": (EVERYSEC, True, {}),
        "`wait_replicas = 1`": (EVERYSEC, True, {"wait_replicas": 1}),
        "No wait, `everysec`": (EVERYSEC, False, {}),
        "`wait_aof`, `everysec`": (EVERYSEC, False, {"wait_aof": True}),
        "No wait, `always`": (DURABLE, False, {}),
        "`wait_aof`, `always`": (DURABLE, False, {"wait_aof": True}),
    }
    rows = []
    for name, (flags, replicas, waits) in cases.items():
        steps = 4 if flags is EVERYSEC and "wait_aof" in waits else 32
        with deployment(flags, replicas=replicas) as parts:
            [(cpu, _)], rate = train(*parts, ["--tokens", 1000], steps, redis=waits)
        with deployment(flags, replicas=replicas) as (rollq, url, _):
            settings = {"max_async_level": 0, "max_steps": 2 * steps, "redis": waits}
            run = Run(rollq, url, Sim(rollq, []).url, batch_size=2, **settings)
            run.start("-w", 1)
            wait_until(lambda run=run: run.field("id"), "the run")
            times = []
            with Feed(url, run.name) as feed:
                for batch in feed:
                    times.append(time.monotonic())
                    feed.announce(batch.step)
        lap = median(b - a for a, b in zip(times, times[1:], strict=False))
        rows.append([name, f"{rate:,.0f}", f"{cpu:,.0f}", f"{1000 * lap:,.1f}"])
    print_table(["", "Rollouts a second", "Redis, µs a group", "`announce` to `take`, ms"], rows)


def rewinding():
    with deployment() as (rollq, url, [server]):
        sizes = {"max_steps": 160, "batch_size": 1000, "rollouts_per_example": 1}
        run = Run(rollq, url, Sim(rollq, ["--tokens", 130]).url, **sizes)
        run.complete("-w", 1, timeout=PATIENCE)
        size, rows = f"{int(run.field('stream_bytes')) / 1e6:.0f} MB", []
        server.client.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
        for target in (159, 10):
            before, began = server.client.info("memory")["used_memory_peak"], time.monotonic()
            server.client.slowlog_reset()
            run.command("rewind", target)
            seconds = time.monotonic() - began
            longest = max(entry["duration"] for entry in server.client.slowlog_get(-1))
            peak = server.client.info("memory")["used_memory_peak"] / before
            rows.append([target, f"{seconds:.2f}", f"{longest / 1000:.0f}", f"{peak:.2f}"])
        server.client.slowlog_reset()
        run.command("audit")
        longest = max(entry["duration"] for entry in server.client.slowlog_get(-1))
        print(f"Reading the state, with 150,000 examples queued, took {longest / 1000:.0f} ms.")
    header = [f"From step 160 ({size}) to", "Seconds", "Longest command, ms", "Peak / before"]
    print_table(header, rows)


def longest_answer_ms(url, is_over):
    """Of the broker's health check, which its loop serves."""
    longest = 0
    while not is_over():
        began = time.monotonic()
        urllib.request.urlopen(url, timeout=PATIENCE).close()
        longest = max(longest, time.monotonic() - began)
        time.sleep(0.01)
    return 1000 * longest


def lasting(is_cluster):
    steps, batch, port = 2000, 500, free_port()
    with deployment(is_cluster=is_cluster) as (rollq, url, nodes), ThreadPoolExecutor() as pool:
        sizes = {"max_steps": steps, "batch_size": batch, "rollouts_per_example": 1}
        run = Run(rollq, url, Sim(rollq, ["--tokens", 4]).url, **sizes)
        broker = run.start_broker("--stay", "--http", f"127.0.0.1:{port}")
        broker.wait_for_log("serving the run")
        run.start_worker()
        rows, health = [], f"http://127.0.0.1:{port}/healthz"
        longest = pool.submit(longest_answer_ms, health, lambda: len(rows) == 8)
        with Feed(url, run.name) as feed:
            for step in range(1, steps + 1):
                feed.take(step, 0, batch)
                feed.announce(step)
                if step % (steps // 8) == 0:
                    used = sum(node.client.info("memory")["used_memory"] for node in nodes)
                    memory = f"{used / 1e6:.1f}", f"{megabytes(broker.pid, 'VmRSS'):.1f}"
                    rows.append([f"{step * batch:,}", run.redis.xlen(run.key("ledger")), *memory])
        store = "Three primaries" if is_cluster else "One Redis"
        print_table(["Tasks", "Ledger entries", f"{store}, MB", "Broker, MB"], rows)
        print(f"The broker's longest answer took {longest.result():.0f} ms.")
        busiest = max(cpu_seconds(node.process.pid) for node in nodes)
        for name, seconds in {"Redis": busiest, "broker": cpu_seconds(broker.pid)}.items():
            print(f"The {name} used {1e6 * seconds / (steps * batch):.0f} µs for each task.")
        wait_until(lambda: run.field("state") == "complete", "the end of the run")
        print(run.command("audit").stdout)


PARTS = {
    "spreading": spreading,
    "confirming": confirming,
    "rewinding": rewinding,
    "lasting": lambda: lasting(is_cluster=False),
    "lasting-cluster": lambda: lasting(is_cluster=True),
}
if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no part {min(unknown)}. Choose from: {', '.join(PARTS)}.")
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
