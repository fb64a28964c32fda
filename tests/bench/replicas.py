"""How full each contender keeps simulated replicas that have a capacity.

Each case is one run on the defaults, with log-normal replies. Every run of rollq must pass its
audit. `released` is the last release, on its own defaults. `python` has a fixed concurrency for
each replica: its exact slots, or the replies of mean size that its cache holds.

The queue is a share of the slots. Preemptions are a share of the requests, and can pass 100%.
With `aborts`, each announcement aborts every request and pauses the replicas. Tokens thrown away
are those that were sampled and are in no finished rollout.
"""

import contextlib
import http.client
import math
import re
import statistics
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import BINARY, ROOT, Rollq
from pipeline import Run
from servers import Sim
from stage import GROUP, PATIENCE, Verdict, cpu_seconds, print_table, with_children

RELEASE = re.sub("#.*", "", (ROOT / "tests/releases.txt").read_text()).split()[-1]
BINARIES = {"rollq": BINARY, "released": ROOT / "build-releases" / RELEASE / "rollq"}
MEDIAN_TOKENS, SIGMA = 300, 0.7
WARM_UP_SECONDS, MEASURED_SECONDS, PAUSE_SECONDS = 20, 30, 0.5
UNEQUAL = (32, 32, 128, 320)
AUTO = {"oversampling_factor": "auto"}


@dataclass
class Case:
    title: str
    slots: tuple = UNEQUAL
    caches: tuple = ()
    token_ms: int = 10
    batch: int = 0  # With one, there is a trainer, which needs a second for a step.
    aborts: bool = False
    hides_metrics: bool = False
    workers: int = 2
    contenders: tuple = ("rollq", "released", "python")
    settings: dict | None = None  # For today's program.

    def exact_counts(self):
        """Those that fill each replica. A reply's mean size as it runs is E[L²] / 2E[L]."""
        tokens = MEDIAN_TOKENS * math.exp(1.5 * SIGMA**2) / 2 + 70 / GROUP
        return [int(cache / tokens) for cache in self.caches] or self.slots


CASES = {
    "slots": Case("Unequal replicas"),
    "blind": Case("The same, without metrics", hides_metrics=True, contenders=("rollq",)),
    "paced": Case("A trainer, default pacing", batch=512, contenders=("rollq", "released")),
    "auto": Case('A trainer, `"auto"`', batch=512, contenders=("rollq",), settings=AUTO),
    "half": Case("The same, half the batch", batch=256, contenders=("rollq",), settings=AUTO),
    "kv": Case("Bound by KV cache", slots=(1024, 1024), caches=(30_000, 120_000)),
    "aborts": Case("An abort at every step", batch=512, aborts=True, settings=AUTO),
    # One Python process cannot hold its 32,768 connections.
    "fleet": Case(
        "256 replicas, 50 workers",
        UNEQUAL * 64,
        token_ms=100,
        workers=50,
        contenders=("rollq", "released"),
    ),
}


def ask(sim, method, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", sim.port, timeout=60)) as c:
        c.request(method, path)
        return c.getresponse().read().decode()


def load_of(sim):
    found = re.findall(r"^\w+:(\w+){.*} (\S+)$", ask(sim, "GET", "/metrics"), re.M)
    names = ["running", "waiting", "kv", "preempted", "tokens"]
    return Counter(dict(zip(names, (float(value) for _, value in found), strict=False)))


def abort_all(sims):
    for sim in sims:
        ask(sim, "POST", "/pause?mode=abort")
    time.sleep(PAUSE_SECONDS)
    for sim in sims:
        ask(sim, "POST", "/resume")


@contextlib.contextmanager
def repeating(action):
    """Calls `action(stop)` on another thread until the block ends."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            action(stop)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def watch(case, sims, broker=None):
    """Means over the measured time, and counts since the start."""
    time.sleep(WARM_UP_SECONDS)
    start, cpu = time.monotonic(), broker and cpu_seconds(broker)
    samples = []
    while time.monotonic() < start + MEASURED_SECONDS:
        samples.append([load_of(sim) for sim in sims])
        time.sleep(0.1 + len(sims) / 100)
    means = [
        {
            name: statistics.fmean(s[i][name] for s in samples)
            for name in ("running", "waiting", "kv")
        }
        for i in range(len(sims))
    ]
    use = {"preempted": sum(load["preempted"] for load in samples[-1])}
    if case.caches:
        use["kv"] = [mean["kv"] for mean in means]
    else:
        use["busy"] = sum(mean["running"] for mean in means) / sum(case.slots)
        use["queue"] = sum(mean["waiting"] for mean in means) / sum(case.slots)
    if broker:
        use["broker"] = (cpu_seconds(broker) - cpu) / (time.monotonic() - start)
    return use


def with_python(case, processes, sims):
    words = [w for s, n in zip(sims, case.exact_counts(), strict=True) for w in (s.url, n)]
    script = Path(__file__).with_name("fixed_client.py")
    client = processes.start_program(sys.executable, script, *words)

    def update_weights(stop):
        if not stop.wait(MEDIAN_TOKENS * math.exp(SIGMA**2 / 2) * case.token_ms / 1000):
            abort_all(sims)

    with repeating(update_weights) if case.aborts else contextlib.nullcontext():
        use = watch(case, sims)
    kept = [int(line) for line in client.out.split()]
    use["preempted"] /= len(kept)
    if case.aborts:
        use["thrown"] = 1 - sum(kept) / sum(load_of(sim)["tokens"] for sim in sims)
    return use


def with_rollq(stage, case, processes, sims, urls, settings):
    batch = case.batch or sum(case.slots)
    settings |= {"env": [stage.questions(2000, 50)], "batch_size": batch, "max_steps": 100_000}
    if case.aborts:
        settings["max_steps"] = 14
    stage.redis.client.flushall()
    run = Run(processes, stage.redis.url, [], rollouts_per_example=GROUP, **settings)
    run.configure(inference={"base_url": urls})
    process = run.start("-w", case.workers, *([] if case.batch else ["--no-trainer"]))
    process.wait_for(lambda: run.field("state"), "run")
    announced = 0

    def train(stop):
        nonlocal announced
        if not case.batch or not run.is_full(announced + 1):
            stop.wait(0.02)
            return
        stop.wait(1)
        if case.aborts:
            abort_all(sims)
        announced += 1
        run.announce(announced)

    with repeating(train):
        use = watch(case, sims, None if case.aborts else with_children([process.pid])[1])
        if case.aborts:
            process.wait(timeout=2 * PATIENCE)
    process.stop(status=None)
    run.command("audit")
    outcomes = run.outcomes()
    use["preempted"] /= GROUP * outcomes["delivered"]
    use["aside"] = process.log.count("it gets no work") * (not case.aborts)
    if case.batch:
        use["expired"] = outcomes["expired"] / (outcomes["delivered"] + outcomes["expired"])
    if case.aborts:
        kept = float(run.redis.hget(run.key("totals"), "output_tokens"))
        use["thrown"] = 1 - kept / sum(load_of(sim)["tokens"] for sim in sims)
    return use


def measure_one(stage, case, contender):
    with (
        contextlib.closing(Rollq(stage.folder, stage.scratch())) as servers,
        contextlib.closing(Rollq(stage.folder, stage.scratch(), BINARIES.get(contender))) as ours,
    ):
        flags = ["--tokens", MEDIAN_TOKENS, "--sigma", SIGMA, "--token-ms", case.token_ms]
        caches = case.caches or [4_000_000] * len(case.slots)
        sims = [
            Sim(servers, [*flags, "--slots", slots, "--kv-cache", cache, "--seed", seed], port=0)
            for seed, (slots, cache) in enumerate(zip(case.slots, caches, strict=True))
        ]
        if contender == "python":
            return with_python(case, ours, sims)
        settings = dict(case.settings or {}) if contender == "rollq" else {}
        # Chat requests reach the same route, but /metrics is then looked for under /v1.
        urls = [sim.url + "/." * case.hides_metrics for sim in sims]
        return with_rollq(stage, case, ours, sims, urls, settings)


def measure(stage, name, contenders):
    uses = {}
    for contender in CASES[name].contenders:
        if contender in contenders:
            print("Measuring", name, "with", contender, file=sys.stderr)
            uses[name, contender] = measure_one(stage, CASES[name], contender)
    return uses


def percent(share, digits=0):
    return "" if share is None else f"{100 * share:.{digits}f}%"


def print_uses(uses):
    rows = [
        [CASES[name].title, contender, percent(use.get("busy")), percent(use.get("queue"))]
        + [", ".join(map(percent, use.get("kv", [])))]
        + [percent(use["preempted"] if "kv" in use else None, 1)]
        + [percent(use.get(key), 1) for key in ("expired", "thrown")]
        + [use.get("aside", "")]
        for (name, contender), use in uses.items()
    ]
    header = ["Case", "Contender", "Slots busy", "Queue", "KV use", "Preempted", "Expired"]
    print_table([*header, "Tokens thrown away", "Set aside"], rows)


def verdicts(uses):
    def judge(name, measure, value_of, bound, is_least=False):
        if (name, "rollq") in uses:
            value = value_of(uses[name, "rollq"])
            target = f"{'at least' if is_least else 'at most'} {percent(bound)}"
            met = value >= bound if is_least else value <= bound
            yield Verdict(f"{CASES[name].title}: {measure}", target, percent(value, 1), met)

    for name in ("slots", "fleet"):
        yield from judge(name, "slots busy", lambda use: use["busy"], 0.95, True)
        yield from judge(name, "queue", lambda use: use["queue"], 0.25)
    yield from judge("fleet", "the broker's share of a core", lambda use: use["broker"], 1)
    yield from judge("auto", "slots busy", lambda use: use["busy"], 0.9, True)
    yield from judge("auto", "expired", lambda use: use["expired"], 0.02)
    yield from judge("kv", "the emptier cache", lambda use: min(use["kv"]), 0.65, True)
    yield from judge("kv", "preempted", lambda use: use["preempted"], 0.03)
    yield from judge("aborts", "tokens thrown away", lambda use: use["thrown"], 0.02)
