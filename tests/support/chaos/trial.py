"""Plays the trainer, strikes when the plan says so, and reports."""

import contextlib
import heapq
import random
import time
from collections import Counter
from dataclasses import dataclass, field

import redis

from .cluster import GROUP_SIZE, LEASE_S, MAX_STALENESS, Cluster
from .faults import FAULTS, lose_commit_reply, plan_faults
from .witness import Findings, Witness

STALL_LIMIT_S = 90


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
