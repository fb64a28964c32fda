"""Runs real processes and a pacing trainer through random faults, then checks the guarantee.

The seed fixes which faults strike, whom, at which step and for how long. What they interrupt is
up to the machine."""

import argparse
import contextlib
import heapq
import itertools
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import redis

from harness import Rollq, free_port
from mock_model import RESET, SILENCE, MockModel, Status, Truncated, completion, error
from pipeline import Run, numbered_env, question_number
from proxy import Proxy, RedisProxy
from servers import RedisServer
from witness import RIGHT, WRONG, Findings, Witness

GROUP_SIZE = 8
MAX_STALENESS = 3
LEASE_S = 1
WORKERS = 3
STALL_LIMIT_S = 90
REDIS_SETTINGS = ["--appendonly", "yes", "--appendfsync", "always"]
REDIS_SETTINGS += ["--auto-aof-rewrite-min-size", "8mb"]

BAD_REPLIES = [
    lambda body: error(500, "engine dead"),
    lambda body: error(429, "slow down"),
    lambda body: RESET,
    lambda body: SILENCE,
    lambda body: Truncated(RIGHT),
    lambda body: Status(200, "<html>Bad gateway</html>"),
    lambda body: completion(body, "Let me thi", "abort"),
]


class Stalled(Exception):
    pass


@dataclass
class Report:
    findings: Findings
    faults: Counter = field(default_factory=Counter)
    outcomes: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)  # Crashes, stalls and false alarms.
    rollouts: int = 0
    audit_passed: bool = False

    @property
    def passed(self):
        return self.audit_passed and not self.findings and not self.problems


class Service:
    """A process that is started again after it is killed, as Kubernetes would."""

    def __init__(self, start):
        self._start = start
        self.process = start()
        self.down = self.frozen = False

    def kill(self):
        self.down = True
        self.process.kill()

    def restart(self):
        self.process = self._start()
        self.down = False

    def freeze(self):
        self.frozen = True
        self.process.signal(signal.SIGSTOP)

    def thaw(self):
        self.process.signal(signal.SIGCONT)
        self.frozen = False


class Endpoint:
    def __init__(self, seed, asked):
        self.bad_share = 0
        self._random, self._asked = random.Random(seed), asked
        self.model = MockModel(self._answer)
        self.model.start()

    def _answer(self, body, headers):
        self.model.all_requests.clear()
        if (example := question_number(body["messages"])) is not None:
            self._asked.add(example)
        if self._random.random() < self.bad_share:
            return self._random.choice(BAD_REPLIES)(body)
        return self._random.choice((RIGHT, WRONG))


class Cluster:
    """Redis, a broker, a standby, workers and two endpoints, with a proxy on each connection."""

    def __init__(self, rollq, cleanup, seed, steps, batch_size, edit_script):
        self.asked = set()
        self.endpoints = [Endpoint(seed + i, self.asked) for i in range(2)]
        for endpoint in self.endpoints:
            cleanup.callback(endpoint.model.stop)
        (rollq.cwd / "redis").mkdir()
        self.redis = RedisServer(rollq.cwd / "redis", REDIS_SETTINGS)
        cleanup.callback(self.redis.kill)
        self.redis.start()
        self.redis_down = False
        self.run = Run(
            rollq,
            self.redis.url,
            [],
            name="chaos",
            env=[numbered_env(rollq.cwd, 2 * steps * batch_size // GROUP_SIZE)],
            max_steps=steps,
            batch_size=batch_size,
            rollouts_per_example=GROUP_SIZE,
            max_async_level=2,
            max_off_policy_steps=MAX_STALENESS,
            broker={"lease_seconds": LEASE_S},
            inference={"base_url": [e.model.url for e in self.endpoints], "timeout_seconds": 2},
        )
        self.redis_proxies = [RedisProxy(self.redis.port, edit_script) for _ in range(WORKERS + 2)]
        self.broker_proxies = [Proxy(free_port()) for _ in range(2)]
        self.proxies = self.redis_proxies + self.broker_proxies
        for proxy in self.proxies:
            cleanup.callback(proxy.close)

        def service(*words):
            return Service(lambda: rollq.start(*words, "--stay"))

        self.brokers = [
            service("broker", self.run.file, "--redis", store.url, "--bind", address(door.target))
            for store, door in zip(self.redis_proxies[WORKERS:], self.broker_proxies, strict=True)
        ]
        doors = [word for p in self.broker_proxies for word in ("--broker", address(p.port))]
        self.workers = [
            service("worker", *doors, "--redis", store.url, "-c", 64, "--grace", 0.2)
            for store in self.redis_proxies[:WORKERS]
        ]
        self.services = self.brokers + self.workers

    def serving_broker(self):
        def is_serving(broker):
            log = broker.process.log
            return log.rfind("serving the run") > log.rfind("standing by")

        return next((b for b in self.brokers if not b.down and is_serving(b)), None)


def address(port):
    return f"tcp://127.0.0.1:{port}"


# A fault strikes and returns what ends it, or returns None if its victim is already suffering.


def kill(service):
    if service and not service.down and not service.frozen:
        service.kill()
        return service.restart


def freeze(service):
    if service and not service.down and not service.frozen:
        service.freeze()
        return service.thaw


def kill_worker(cluster, rng):
    return kill(rng.choice(cluster.workers))


def freeze_worker(cluster, rng):
    return freeze(rng.choice(cluster.workers))


def kill_broker(cluster, rng):
    return kill(cluster.serving_broker())


def freeze_broker(cluster, rng):
    return freeze(cluster.serving_broker())


def kill_redis(cluster, rng):
    def restart():
        cluster.redis.start()
        cluster.redis_down = False

    if not cluster.redis_down:
        cluster.redis_down = True
        cluster.redis.kill()
        return restart


def cut_connections(cluster, rng):
    proxy = rng.choice(cluster.proxies)
    if not proxy.blocked:
        proxy.block()
        return proxy.unblock


def lose_commit_reply(cluster, rng):
    rng.choice(cluster.redis_proxies[:WORKERS]).lose_commit_reply()
    return lambda: None


def endpoint_storm(cluster, rng):
    struck, share = rng.sample(cluster.endpoints, rng.randint(1, 2)), rng.choice((0.1, 0.5, 1))

    def set_share(value):
        for endpoint in struck:
            endpoint.bad_share = value

    if not any(endpoint.bad_share for endpoint in struck):
        set_share(share)
        return lambda: set_share(0)


FAULTS = [
    kill_worker,
    freeze_worker,
    kill_broker,
    freeze_broker,
    kill_redis,
    cut_connections,
    lose_commit_reply,
    endpoint_storm,
]


def plan_faults(rng, kinds, count, steps):
    """(step, fault, seed), with every kind about as often. The last steps are left calm, because
    their work is done before the trainer asks for them."""
    faults = list(itertools.islice(itertools.cycle(kinds), count))
    rng.shuffle(faults)
    due = sorted(rng.randint(1, steps - MAX_STALENESS - 1) for _ in faults)
    return [(step, fault, rng.random()) for step, fault in zip(due, faults, strict=True)]


class Trial:
    def __init__(self, cluster, plan, log):
        self.cluster, self.plan, self.log = cluster, plan, log
        self.witness = Witness(GROUP_SIZE, MAX_STALENESS)
        self.report = Report(self.witness.findings)
        self.remedies = []  # A heap, by time.

    def tend(self):
        while self.remedies and self.remedies[0][0] <= time.monotonic():
            heapq.heappop(self.remedies)[-1]()
        for service in self.cluster.services:
            process = service.process
            if not service.down and not process.running:
                # A broker that finds no Redis as it starts says so and exits.
                last_words = process.log.rstrip().rpartition("\n")[2]
                if process.wait(None) != 1 or "cannot use Redis" not in last_words:
                    raise Stalled(f"{process}\nended with status {process.wait(None)}")
                service.restart()

    def until(self, condition, what):
        deadline = time.monotonic() + STALL_LIMIT_S
        while time.monotonic() < deadline:
            self.tend()
            with contextlib.suppress(redis.ConnectionError):
                if not self.cluster.redis_down and (result := condition()):
                    return result
            time.sleep(0.01)
        raise Stalled(f"waited {STALL_LIMIT_S} s for {what}")

    def strike(self, fault, seed):
        rng = random.Random(seed)
        pause, duration = rng.uniform(0, 0.05), rng.uniform(0, 1) ** 2 * 2 * LEASE_S
        time.sleep(pause)
        remedy = self.until(lambda: fault(self.cluster, rng), f"a victim for {fault.__name__}")
        heapq.heappush(self.remedies, (time.monotonic() + duration, seed, remedy))
        self.report.faults[fault.__name__] += 1

    def read_step(self, step):
        run = self.cluster.run
        if run.field("state") == "failed":
            raise Stalled(f"the run failed: {run.field('reason')}")
        return run.is_full(step) and run.groups(step)

    def train(self, steps):
        run = self.cluster.run
        for step in range(1, steps + 1):
            self.witness.take(self.until(lambda s=step: self.read_step(s), f"step {step}"))
            if self.witness.findings:
                return
            self.until(lambda s=step: run.announce(s) or True, "Redis")
            while self.plan and self.plan[0][0] == step:
                self.strike(*self.plan.pop(0)[1:])
            if step % 20 == 0:
                self.log(f"step {step}/{steps}, {self.report.faults.total()} faults")
        self.until(lambda: run.field("state") == "complete", "the end of the run")
        self.until(lambda: not self.remedies, "the last fault to end")
        self.witness.reconcile(run.ledger(), int(run.field("next_seq")) - 1, self.cluster.asked)

    def conclude(self):
        cluster, report, run = self.cluster, self.report, self.cluster.run
        for service in cluster.services:
            service.process.kill()
        for *_, remedy in self.remedies if cluster.redis_down else ():
            remedy()
        if run.field("lost_writes"):
            report.problems.append("a broker reported that Redis had lost writes")
        if lose_commit_reply.__name__ in report.faults:
            lost_replies = sum(proxy.lost_replies for proxy in cluster.redis_proxies)
            report.faults[lose_commit_reply.__name__] = lost_replies
        report.rollouts, report.outcomes = self.witness.rollouts, run.outcomes()
        audit = run.command("audit", status=None)
        report.audit_passed = audit.returncode == 0
        self.log(audit.stdout + audit.stderr)


def run_chaos(rollq, seed, faults, steps, batch_size, kinds=FAULTS, edit_script=None, log=print):
    with contextlib.ExitStack() as cleanup:
        cluster = Cluster(rollq, cleanup, seed, steps, batch_size, edit_script)
        trial = Trial(cluster, plan_faults(random.Random(seed), kinds, faults, steps), log)
        try:
            trial.train(steps)
        except Stalled as why:
            trial.report.problems.append(str(why))
        trial.conclude()
        return trial.report


def print_report(report):
    def tally(counts):
        return f"{counts.total()} ({', '.join(f'{n} {name}' for name, n in counts.most_common())})"

    print(f"faults: {tally(report.faults)}".replace("_", " "))
    print(f"tasks: {tally(report.outcomes)}")
    print(f"rollouts: {report.rollouts}")
    for name, cases in vars(report.findings).items():
        print(f"{name.replace('_', ' ')}: {len(cases)}", *cases[:10], sep="\n  ")
    print(f"audit: {'passed' if report.audit_passed else 'failed'}")
    for problem in report.problems:
        print(f"problem: {problem}")


def main():
    parser = argparse.ArgumentParser(prog="./run chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=208, help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=400, help="of 256 rollouts; default: 400")
    options = parser.parse_args()
    if options.steps < MAX_STALENESS + 2:
        parser.error(f"--steps must be at least {MAX_STALENESS + 2}")

    def log(text):
        print(text, file=sys.stderr)

    folder, started = Path(tempfile.mkdtemp(prefix="rollq-chaos-")), time.monotonic()
    log(f"logs and data are in {folder}, which is kept if the check fails")
    with contextlib.closing(Rollq(folder, folder)) as rollq:
        report = run_chaos(rollq, options.seed, options.faults, options.steps, 256, log=log)
    print_report(report)
    verdict = "passed" if report.passed else "FAILED"
    print(f"seed {options.seed} {verdict} after {time.monotonic() - started:.0f} s")
    if report.passed:
        shutil.rmtree(folder)
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
