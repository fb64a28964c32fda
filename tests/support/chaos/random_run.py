"""Strikes a cluster when the plan says so."""

import contextlib
import heapq
import random
import time

from .cluster import LEASE_S, MAX_STALENESS, Cluster
from .faults import CLUSTER_FAULTS, FAULTS, NODE_FAULTS, plan_faults
from .trainer import Stalled, Trainer

RETRY_S = 0.05


class RandomRun(Trainer):
    def __init__(self, cluster, plan, log):
        super().__init__(cluster.run, cluster.upstreams, MAX_STALENESS, log)
        self.cluster, self.plan = cluster, plan
        self.remedies = []  # A heap, by time.

    def tend(self):
        while self.remedies and self.remedies[0][0] <= time.monotonic():
            _, seed, remedy = heapq.heappop(self.remedies)
            if remedy() is False:
                heapq.heappush(self.remedies, (time.monotonic() + RETRY_S, seed, remedy))
        super().tend()
        for member in self.cluster.members:
            process = member.process
            if member.sickness != "down" and not process.running:
                # A broker that finds no Redis as it starts says so and exits.
                last_words = process.log.rstrip().rpartition("\n")[2]
                if process.wait(None) != 1 or "cannot use Redis" not in last_words:
                    raise Stalled(f"{process}\nended with status {process.wait(None)}")
                member.restart()

    def ask(self, condition):
        return not self.cluster.redis_down and condition()

    def after_step(self, step):
        while self.plan and self.plan[0][0] == step:
            self.strike(*self.plan.pop(0)[1:])
        if step == self.run.settings["max_steps"]:
            self.until(lambda: not self.remedies, "the last fault to end")

    def strike(self, name, seed):
        rng = random.Random(seed)
        pause, duration = rng.uniform(0, 0.05), rng.uniform(0, 1) ** 2 * 2 * LEASE_S
        time.sleep(pause)
        fault = (FAULTS | CLUSTER_FAULTS)[name]
        remedy = self.until(lambda: fault(self.cluster, rng), f"a victim for {name}")
        heapq.heappush(self.remedies, (time.monotonic() + duration, seed, remedy))
        self.report.faults[name] += 1

    def _has_only_published_records(self):
        published = {(entry["record_key"], entry["record_field"]) for entry in self.run.groups()}
        return set().union(*self.cluster.redis.records(self.run.name).values()) == published

    def wind_down(self):
        cluster, faults = self.cluster, self.report.faults
        for *_, remedy in self.remedies if cluster.redis_down else ():
            remedy()
        if not cluster.redis_proxies and not self.report.problems:
            self.until(cluster.redis.is_well, "the cluster to be well")
            self.until(self._has_only_published_records, "the last sweep")
        for member in cluster.members:
            member.process.kill()
        if "commit_reply_lost" in faults:
            faults["commit_reply_lost"] = sum(p.lost_replies for p in cluster.redis_proxies)


def run_chaos(rollq, seed, faults, steps, batch_size, kinds=FAULTS, edit_script=None, log=print):
    with contextlib.ExitStack() as cleanup:
        has_nodes = not NODE_FAULTS.keys().isdisjoint(kinds)
        cluster = Cluster(rollq, cleanup, seed, steps, batch_size, edit_script, has_nodes)
        plan = plan_faults(random.Random(seed), kinds, faults, steps)
        return RandomRun(cluster, plan, log).train()
