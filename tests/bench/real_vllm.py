"""Limits that adapt against fixed ones, on a real vLLM.

It runs on this CPU, with rollouts of three turns, and tokens are as the server counts them. Under a
fixed limit later turns are sent as text, so the comparison includes what token input saves.
"""

import statistics
import sys
import time

from stage import Verdict, print_table
from vllm_server import Vllm

FIXED = (32, 64, 128, 256)
WARM_UP_SECONDS, MEASURED_SECONDS = 70, 60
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
SAMPLING = {"max_tokens": 256, "extra_body": {"logit_bias": {"2": 9}}}


def measure_one(stage, server, concurrency):
    """Tokens a second, and the segments of each delivered rollout."""
    script = stage.folder / "chat.py"
    script.write_text(CHAT)
    settings = {"env": [{"id": script}], "max_steps": 10_000}
    with stage.run(server.url, sampling=SAMPLING, **settings) as run:
        # Under this URL /metrics is not found, which leaves -c as the only limit. Nor is /tokenize.
        run.base_url += "/." * bool(concurrency)
        run.start("--no-trainer", "-w", 1, *(["-c", concurrency] if concurrency else []))
        time.sleep(WARM_UP_SECONDS)
        before, start = server.generated(), time.monotonic()
        time.sleep(MEASURED_SECONDS)
        rate = (server.generated() - before) / (time.monotonic() - start)
        rollouts = [r for entry in run.groups() for r in entry["group"]["rollouts"]]
        return rate, [len(r["segments"]) for r in rollouts]


def measure(stage, runs):
    results = {concurrency: [] for concurrency in (None, *FIXED)}
    with Vllm(stage.scratch(), None) as server:
        for _ in range(runs):
            for concurrency, each in results.items():
                each.append(measure_one(stage, server, concurrency))
                print("vLLM at", concurrency or "its own pace", each[-1][0], file=sys.stderr)
    rates = {c: statistics.median(rate for rate, _ in each) for c, each in results.items()}
    rows = [[c or "adapts", f"{rate:.0f}"] for c, rate in rates.items()]
    print_table(["Concurrency", "Tokens/s"], rows)
    share = rates[None] / max(rates[c] for c in FIXED)
    whole = statistics.fmean(n == 1 for _, segments in results[None] for n in segments)
    against = "Real vLLM: tokens a second, against the best fixed concurrency"
    return [
        Verdict(against, "at least 95%", f"{share:.0%}", share >= 0.95),
        Verdict("Real vLLM: rollouts of one segment", "all", f"{whole:.1%}", whole == 1),
    ]
