"""Plays the trainer, shows each step to the witness, and reports."""

import contextlib
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import redis

from rollq import Feed

from .witness import Findings, Witness

STALL_LIMIT_S = 90
OUTAGES = (
    redis.ConnectionError,
    redis.TimeoutError,
    redis.exceptions.ClusterError,
    redis.exceptions.RedisClusterException,
)


class Stalled(Exception):
    pass


@dataclass
class Report:
    findings: Findings
    faults: Counter = field(default_factory=Counter)
    requests_to_the_sick: Counter = field(default_factory=Counter)
    outcomes: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)  # Crashes, stalls and false alarms.
    rollouts: int = 0
    audit_passed: bool = False

    @property
    def passed(self):
        return self.audit_passed and not self.findings and not self.problems


class Trainer:
    """A subclass brings the faults, in `tend` and `after_step`."""

    def __init__(self, run, upstreams, max_staleness, log):
        self.run, self.upstreams, self.log = run, upstreams, log
        self.witness = Witness(max_staleness)
        self.report = Report(self.witness.findings)
        self.ledger = []  # Read step by step, before it is cut.

    def tend(self):
        """Called all the time."""
        for upstream in self.upstreams.all:
            if upstream.sickness != "down" and not upstream.process.running:
                raise Stalled(f"{upstream.process}\nhas ended")

    def after_step(self, step):
        pass

    def wind_down(self):
        """Leaves Redis up, with nothing writing to it."""

    def until(self, condition, what):
        deadline = time.monotonic() + STALL_LIMIT_S
        while time.monotonic() < deadline:
            self.tend()
            with contextlib.suppress(*OUTAGES):
                if result := self.ask(condition):
                    return result
            time.sleep(0.01)
        raise Stalled(f"waited {STALL_LIMIT_S} s for {what}")

    def ask(self, condition):
        return condition()

    def train(self):
        run, report = self.run, self.report
        try:
            with Feed(run.redis_url, run.name) as feed, ThreadPoolExecutor(1) as rank:
                self._take_steps(lambda step: rank.submit(feed.take, step, timeout=STALL_LIMIT_S))
        except Stalled as why:
            report.problems.append(str(why))
        self.wind_down()
        if run.field("lost_writes"):
            report.problems.append("a broker reported that Redis had lost writes")
        report.rollouts = self.witness.rollouts
        report.outcomes = Counter(entry["outcome"] for entry in self.ledger)
        report.requests_to_the_sick = self.upstreams.requests_to_the_sick()
        audit = run.command("audit", status=None)
        report.audit_passed = audit.returncode == 0
        self.log(audit.stdout + audit.stderr)
        return report

    def _read_step(self, step):
        if self.run.field("state") == "failed":
            raise Stalled(f"the run failed: {self.run.field('reason')}")
        if step > 1:
            self.run.announce(step - 1)  # A failover may have lost it.
        return self.run.is_full(step) and self.run.groups(step)

    def _read_ledger(self, last_seq=None):
        """Later entries may yet be lost."""
        after = f"({self.ledger[-1]['id']}" if self.ledger else "-"
        entries = self.run.entries("ledger", after)
        seqs = [entry["seq"] for entry in entries]
        self.ledger += entries[: seqs.index(last_seq) + 1] if last_seq in seqs else entries
        return True

    def _take_steps(self, take_by_client):
        run, steps = self.run, self.run.settings["max_steps"]
        for step in range(1, steps + 1):
            taken = take_by_client(step)
            groups = self.until(lambda s=step: self._read_step(s), f"step {step}")
            self.witness.take(groups)
            self.until(taken.done, f"the client to take step {step}")
            if [group.seq for group in taken.result().groups] != [g["seq"] for g in groups]:
                raise Stalled(f"the client took other groups for step {step}")
            self.until(lambda seq=groups[-1]["seq"]: self._read_ledger(seq), "Redis")
            if self.witness.findings:
                return
            self.until(lambda s=step: run.announce(s) or True, "Redis")
            self.after_step(step)
            if step % 20 == 0:
                self.log(f"{run.name}: step {step}/{steps}, {self.report.faults.total()} faults")
        self.until(lambda: run.announce(steps) or run.field("state") == "complete", "the run's end")
        next_seq = self.until(lambda: self._read_ledger() and run.field("next_seq"), "Redis")
        self.witness.reconcile(self.ledger, int(next_seq) - 1, self.upstreams.examples_asked())
