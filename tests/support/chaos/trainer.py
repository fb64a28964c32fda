"""Plays the trainer, shows each step to the witness, and reports."""

import contextlib
import time
from collections import Counter
from dataclasses import dataclass, field

import redis

from .witness import Findings, Witness

STALL_LIMIT_S = 90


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
            with contextlib.suppress(redis.ConnectionError):
                if result := self.ask(condition):
                    return result
            time.sleep(0.01)
        raise Stalled(f"waited {STALL_LIMIT_S} s for {what}")

    def ask(self, condition):
        return condition()

    def train(self):
        run, report = self.run, self.report
        try:
            self._take_steps(run.settings["max_steps"])
        except Stalled as why:
            report.problems.append(str(why))
        self.wind_down()
        if run.field("lost_writes"):
            report.problems.append("a broker reported that Redis had lost writes")
        report.rollouts, report.outcomes = self.witness.rollouts, run.outcomes()
        report.requests_to_the_sick = self.upstreams.requests_to_the_sick()
        audit = run.command("audit", status=None)
        report.audit_passed = audit.returncode == 0
        self.log(audit.stdout + audit.stderr)
        return report

    def _read_step(self, step):
        if self.run.field("state") == "failed":
            raise Stalled(f"the run failed: {self.run.field('reason')}")
        return self.run.is_full(step) and self.run.groups(step)

    def _take_steps(self, steps):
        run = self.run
        for step in range(1, steps + 1):
            self.witness.take(self.until(lambda s=step: self._read_step(s), f"step {step}"))
            if self.witness.findings:
                return
            self.until(lambda s=step: run.announce(s) or True, "Redis")
            self.after_step(step)
            if step % 20 == 0:
                self.log(f"{run.name}: step {step}/{steps}, {self.report.faults.total()} faults")
        self.until(lambda: run.field("state") == "complete", "the end of the run")
        ledger, next_seq = self.until(lambda: (run.ledger(), run.field("next_seq")), "Redis")
        self.witness.reconcile(ledger, int(next_seq) - 1, self.upstreams.examples_asked())
