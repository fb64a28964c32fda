"""Limits that adapt against fixed ones, on a real vLLM."""

import statistics
import sys
import time

from stage import GROUP, Verdict, print_table
from vllm_server import Vllm

ROLLOUTS = 256
FIXED = (16, 64, 128, 256)
PATIENCE = 1800
CHAT = """
class Chat:
    def reset(self, seed):
        self.turns = 0
        return f"Say a number above {seed}.", {}

    def step(self, reply):
        self.turns += 1
        return "Another, please.", 0, self.turns == 3, False, {}

load_environment = Chat
"""
# A reply that is cut off has no end token to go on from, so ending is made likelier.
SAMPLING = {"max_tokens": 256, "extra_body": {"logit_bias": {"2": 6}}}


def measure_one(stage, server, concurrency):
    """Tokens a second, and the share of rollouts that are one segment."""
    script = stage.folder / "chat.py"
    script.write_text(CHAT)
    settings = {"env": [{"id": script}], "batch_size": ROLLOUTS, "max_steps": 1}
    with stage.run(server.url, sampling=SAMPLING, **settings) as run:
        # A URL under which /metrics is not found leaves -c as the only limit.
        run.base_url += "/." * bool(concurrency)
        before, start = server.generated(), time.monotonic()
        run.complete("-w", 1, *(["-c", concurrency] if concurrency else []), timeout=PATIENCE)
        rate = (server.generated() - before) / (time.monotonic() - start)
        rollouts = [r for entry in run.groups() for r in entry["group"]["rollouts"]]
        assert len(rollouts) == ROLLOUTS == GROUP * len(run.groups())
        return rate, statistics.fmean(len(r["segments"]) == 1 for r in rollouts)


def measure(stage, runs):
    results = {concurrency: [] for concurrency in (None, *FIXED)}
    with Vllm(stage.scratch(), None) as server:
        for _ in range(runs):
            for concurrency, each in results.items():
                each.append(measure_one(stage, server, concurrency))
                print("vLLM at", concurrency or "its own pace", each[-1], file=sys.stderr)
    rates = {c: statistics.median(rate for rate, _ in each) for c, each in results.items()}
    rows = [[c or "adapts", f"{rate:.0f}"] for c, rate in rates.items()]
    print_table(["Concurrency", "Tokens/s"], rows)
    share = rates[None] / max(rates[c] for c in FIXED)
    whole = statistics.fmean(whole for _, whole in results[None])
    against = "Real vLLM: tokens a second, against the best fixed concurrency"
    return [
        Verdict(against, "at least 95%", f"{share:.0%}", share >= 0.95),
        Verdict("Real vLLM: rollouts of one segment", "all", f"{whole:.1%}", whole == 1),
    ]
