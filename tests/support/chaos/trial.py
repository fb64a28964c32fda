"""Four replicas of which one is always sick, against three that are well, on default settings.

The replicas spend their time asleep, so they are the limit and the machine is not."""

import contextlib
import itertools
import math
import random
import time
from collections import Counter

from pipeline import Run
from servers import RedisServer

from .scenario import GROUP_SIZE
from .trainer import Stalled, Trainer
from .victims import REPLICA_SICKNESSES, Upstreams

# rollq's defaults, as is GROUP_SIZE.
BATCH_SIZE = 128
MAX_STALENESS = 8

REPLICAS = 4
TOKEN_S = 0.0014
BASELINE_SHARE = 0.1
TARGET_RATIO = 0.9


def spells(rng, replicas):
    """Each sickness once in every round, each time on another replica than the last."""
    victim = None
    while True:
        for sickness in rng.sample(REPLICA_SICKNESSES, len(REPLICA_SICKNESSES)):
            victim = rng.choice([replica for replica in replicas if replica is not victim])
            yield victim, sickness


class TimedRun(Trainer):
    """The clock and the first spell start once step 1 is full, so starting up is not counted."""

    def __init__(self, run, upstreams, spells, spell_s, log):
        super().__init__(run, upstreams, MAX_STALENESS, log)
        self.seconds, self.delivered = Counter(), Counter()  # By sickness.
        self._spells, self._spell_s = spells, spell_s
        self._sickness = self._cure = self._since = None
        self._process = run.start()

    def throughput(self, sickness=None):
        """In rollouts a second."""
        if sickness:
            return self.delivered[sickness] / self.seconds[sickness]
        return self.delivered.total() / self.seconds.total() if self.seconds else 0

    def _change_spell(self, victim, sickness):
        now, cure_last = time.monotonic(), self._cure
        if self._since:
            self.seconds[self._sickness] += now - self._since
        self._sickness, self._since = sickness, sickness and now
        self._cure = victim and victim.sicken(sickness)
        if victim:
            self.report.faults[sickness] += 1
            self.log(f"{time.strftime('%T')} {victim.url}: {sickness}")
        if cure_last:
            cure_last()

    def tend(self):
        super().tend()
        if not self._process.running and self.run.field("state") != "complete":
            raise Stalled(f"{self._process}\nhas ended")
        if self._since and time.monotonic() - self._since >= self._spell_s:
            self._change_spell(*next(self._spells))

    def after_step(self, step):
        if step == 1:
            self._change_spell(*next(self._spells))
        else:
            self.delivered[self._sickness] += BATCH_SIZE
        if step == self.run.settings["max_steps"]:
            self._change_spell(None, None)

    def wind_down(self):
        self._change_spell(None, None)
        if self._process.running:
            self._process.stop(None)


def run_trial(rollq, seed, rollouts, spell_s, log=print):
    """Returns two TimedRuns that have ended: the baseline, and the one with a sick replica."""

    def play(name, urls, rollouts, spells):
        steps = 1 + math.ceil(rollouts / BATCH_SIZE)
        sizes = {"max_steps": steps, "batch_size": BATCH_SIZE, "rollouts_per_example": GROUP_SIZE}
        run = Run(rollq, redis_server.url, urls, name, env=[upstreams.env], **sizes)
        timed = TimedRun(run, upstreams, spells, spell_s, log)
        timed.train()
        return timed

    with contextlib.ExitStack() as cleanup:
        (rollq.cwd / "redis").mkdir()
        redis_server = RedisServer(rollq.cwd / "redis")
        cleanup.callback(redis_server.kill)
        redis_server.start()
        examples = 2 * (rollouts + 2 * BATCH_SIZE) // GROUP_SIZE
        upstreams = Upstreams(rollq, REPLICAS, TOKEN_S, examples, seed)
        no_spells = itertools.repeat((None, "well"))
        baseline = play("baseline", upstreams.urls[:-1], rollouts * BASELINE_SHARE, no_spells)
        sick_spells = spells(random.Random(seed), upstreams.replicas)
        return baseline, play("trial", upstreams.urls, rollouts, sick_spells)
