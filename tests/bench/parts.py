"""The targets that need no peer. Each function yields verdicts."""

import json
import resource
import statistics
import time
import timeit

import first_request
import rollouts
import rollq.records
import with_rollq
from graded_model import graded
from mock_model import MockModel
from pipeline import numbered_env
from stage import GROUP, PATIENCE, PROGRAMS, Meter, Verdict, cpu_seconds, megabytes

UNUSED_URL = "http://127.0.0.1:9/v1"
NO_DATA = "ROLLQ_TEST_DATA is not set"


def crowd(stage, runs, count=2048, reply_seconds=20):
    """Episodes that each wait `reply_seconds`, and all end within twice that, overlap."""
    contest = rollouts.Contest(stage, "tokens")
    with stage.sim(1000, delay_ms=1000 * reply_seconds) as url:
        cost = contest.measure("hosted", url, count, count)
    result = (
        f"{count:,} replies of {reply_seconds} s in {cost.seconds:.0f} s, {cost.peak_mb:.0f} MB"
    )
    yield Verdict("Hosted episodes at once", "2,000", result, cost.seconds < 2 * reply_seconds)


def search(stage, runs):
    """PubMedQA's questions, through the whole tool call. For the ranking, they leave the index."""
    folder = stage.data("pubmedqa")
    if not folder:
        yield Verdict("search_abstracts", "under 100 µs, and 95% first", NO_DATA, None)
        return
    papers = json.loads((folder / "ori_pqal.json").read_text())
    queries = [json.dumps({"query": paper["QUESTION"]}) for paper in papers.values()]

    def ask(data, repeats):
        calls = "".join(f"search_abstracts {query}\n" for query in queries) * repeats
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        arguments = ["bio-search-l2", json.dumps({"data": str(data)})]
        tool = stage.rollq.start_program(PROGRAMS / "programs/call_tools", *arguments, input=calls)
        tool.wait()
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, tool.out

    # The difference leaves loading out.
    seconds = statistics.median(ask(folder, 50)[0] - ask(folder, 0)[0] for _ in range(runs))
    us = seconds / (50 * len(queries)) * 1e6
    yield Verdict("search_abstracts: CPU", "under 100 µs", f"{us:.0f} µs", us < 100)

    untitled = stage.folder / "untitled.json"
    untitled.write_text(json.dumps({k: p | {"QUESTION": "What?"} for k, p in papers.items()}))
    hits = [json.loads(line) for line in ask(untitled, 1)[1].splitlines()]
    share = statistics.mean(
        bool(found) and found[0]["pmid"] == pmid for found, pmid in zip(hits, papers, strict=True)
    )
    yield Verdict("search_abstracts: own abstract first", "95%", f"{share:.1%}", share >= 0.95)


def broker(stage, runs, workers=500, measured=1_000_000):
    """One long run. During the warm-up the workers connect, and ZeroMQ's queues reach full size."""
    warm_up = 1000 * workers
    tasks = warm_up + measured
    with stage.run(UNUSED_URL, batch_size=1000 * GROUP, max_steps=tasks // 1000) as run:
        process = run.start_broker("--no-trainer", "--stay")
        process.wait_for_log("serving the run")
        stand_ins = run.rollq.start_program(
            PROGRAMS / "bench/stand_ins", run.address, run.redis_url, run.name, workers
        )

        def reach(goal):
            stand_ins.wait_for(
                lambda: int(run.field("delivered")) >= goal, f"{goal} tasks", PATIENCE
            )
            return int(run.field("delivered")), megabytes(process.pid)

        first, early_mb = reach(warm_up)
        meter = Meter(stage, process.pid)
        _, middle_mb = reach(warm_up + measured // 2)
        last, late_mb = reach(tasks)
        cost, count = meter.read(), last - first
        assert run.redis.xlen(run.key("ledger")) == tasks, "some tasks were served twice"

    rate, wall = count / cost.cpu, count / cost.seconds
    yield Verdict("Broker: tasks per second of its CPU", "20,000", f"{rate:,.0f}", rate >= 20000)
    result = f"{wall:,.0f}, with Redis {cost.redis_cpu / cost.seconds:.0%} busy"
    yield Verdict("Broker: tasks per second, with Redis", "20,000", result, wall >= 20000)
    result = f"{early_mb:.1f}, {middle_mb:.1f} and {late_mb:.1f} MB"
    flat = late_mb < 1.02 * early_mb
    yield Verdict("Broker: after 0, 0.5 and 1 million tasks", "flat memory", result, flat)


def scaling(stage, runs):
    """For examples, the broker's CPU and memory until it serves. For steps and tokens, the CPU of
    broker, worker and Redis, and the memory of the first two."""
    questions = stage.questions(64, words=10)

    def examples(count):
        with stage.run(UNUSED_URL, env=[stage.questions(count, words=10)]) as run:
            process = run.start_broker()
            process.wait_for_log("serving the run", PATIENCE)
            assert run.redis.hlen(*run.redis.keys(run.key("examples:*"))) == count
            return cpu_seconds(process.pid), megabytes(process.pid)

    def rollouts(tokens, count, steps):
        with stage.sim(tokens, 64) as url:
            cost, _ = with_rollq.measure(stage, url, questions, True, 64, count, steps)
        return cost.cpu + cost.redis_cpu, cost.peak_mb

    for name, size, repeats, measure in [
        ("examples", 100_000, 1, examples),
        ("steps", 50, 1, lambda steps: rollouts(64, 2 * GROUP, steps)),
        ("reply tokens", 2000, runs, lambda tokens: rollouts(tokens, 256, 1)),
    ]:
        (cpu, mb), (more_cpu, more_mb) = (
            sorted(measure(n) for _ in range(repeats))[repeats // 2] for n in (size, 10 * size)
        )
        yield Verdict(
            f"{size:,} to {10 * size:,} {name}",
            "about 10x (at most 12x)",
            f"{more_cpu / cpu:.1f}x CPU ({more_cpu:.1f} s), {mb:.0f} to {more_mb:.0f} MB",
            more_cpu <= 12 * cpu and more_mb <= 10 * mb,
        )


def pools(stage, runs, count=400, epochs=4):
    """A quarter of the questions are always answered rightly, and a quarter never. A group has
    signal if its rewards differ. Groups after the first epoch count, and each run has a seed."""
    env = numbered_env(stage.folder, count)
    chances = [1, 0, 0.3, 0.7]

    def signal_per_token(buffer, seed):
        model = MockModel(graded(lambda number: chances[number % 4], seed))
        model.start()
        buffer |= {"online_difficulty_filtering": True}
        settings = {"batch_size": 8 * GROUP, "max_steps": epochs * count // 16, "seed": seed}
        with stage.run(model.url, env=[env], buffer=buffer, **settings) as run:
            process = run.start()
            run.train()
            process.wait()
            later = [entry for entry in run.ledger() if entry["seq"] > count and entry["rewards"]]
        model.stop()
        # Every reply is as long as any other, so groups stand for tokens.
        return statistics.fmean(len(set(entry["rewards"])) > 1 for entry in later)

    with_pools, without = (
        statistics.fmean(signal_per_token(dict(buffer), seed) for seed in range(runs))
        for buffer in ({"easy_threshold": 1, "hard_threshold": 0}, {})
    )
    yield Verdict(
        "Pools: groups with signal for each token, against the filter alone",
        "at least 1.6x",
        f"{with_pools / without:.2f}x ({with_pools:.0%} of groups against {without:.0%})",
        with_pools >= 1.6 * without,
    )


def long(stage, runs, examples=1_000_000, steps=100_000):
    """One group a step, with pools, the filter and a trainer. The broker's memory is resident."""
    settings = {"batch_size": GROUP, "max_steps": steps, "inference": {"tokens": False}}
    settings |= {"max_async_level": 256, "max_off_policy_steps": 4096}
    settings["buffer"] = {"hard_threshold": 0, "online_difficulty_filtering": True}
    env = [stage.questions(examples, words=2)]
    with stage.sim(8) as url, stage.run(url, env=env, **settings) as run:
        broker, _ = run.start_broker(), run.start_worker()
        broker.wait_for_log("serving the run", PATIENCE)
        sizes = []
        for step in range(100, steps, 100):
            run.take(step)
            run.announce(step)
            if step in (steps // 10, steps - 100):
                sizes.append(megabytes(broker.pid, "VmRSS"))
        series, scores, *samples = (
            (run.redis.memory_usage(run.key(name), 0) or 0) / 1e6
            for name in ("series", "scores:0", "filtered", "figures")
        )
    yield Verdict(
        f"{examples:,} examples, {steps // 10:,} to {steps:,} steps",
        "bounded",
        f"broker {sizes[0]:.0f} to {sizes[1]:.0f} MB; in Redis, series {series:.0f} MB, "
        f"scores {scores:.0f} MB and samples {sum(samples):.1f} MB",
        sizes[1] < 1.1 * sizes[0],
    )


def startup(stage, runs):
    return first_request.verdicts(stage, runs)


def client(stage, runs):
    """The CPU to decode rollouts of 1,000 tokens from stream entries, and pad them into arrays."""
    with stage.sim(1000, 64) as url:
        with_rollq.measure(stage, url, stage.questions(64, words=440), True, 64, 512)
    entries = [fields for _, fields in stage.redis.client.xrange("rollq:{test}:groups")]

    def decode():
        return rollq.Batch(2, [rollq.records.decode_group(entry) for entry in entries]).padded()

    seconds = statistics.median(
        timeit.repeat(decode, timer=time.process_time, number=1, repeat=5 * runs)
    )
    rate = decode().attention_mask.sum() / seconds / 1e6
    yield Verdict("Client: decode and pad", "20M tokens/s", f"{rate:.0f}M", bool(rate > 20))
