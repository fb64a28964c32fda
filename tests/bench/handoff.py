"""How long a step takes to reach a waiting trainer, and its announcement to become a request.

Each step is one rollout, over loopback. It prints medians, with the 95th percentile in brackets.
"""

import contextlib
import random
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from mock_model import MockModel, is_probe
from rollq import Feed
from servers import DURABLE
from stage import Stage, print_table

STEPS = 300
# Unequal, so that neither side falls into step with a timer.
PAUSE_S = (0.01, 0.04)


def measure(stage):
    asked, answered = [], []

    def answer(body, headers):
        if not is_probe(body):
            asked.append(time.monotonic())
            time.sleep(random.uniform(*PAUSE_S))
            answered.append(time.monotonic())
        return "A"

    model = MockModel(answer)
    model.start()
    settings = {"max_steps": STEPS, "batch_size": 1, "rollouts_per_example": 1}
    taken, announced = [], []
    with stage.run(model.url, max_async_level=0, **settings) as run:
        run.start_broker()
        run.start_worker()
        with Feed(run.redis_url, run.name) as feed:
            for batch in feed:
                taken.append(time.monotonic())
                time.sleep(random.uniform(*PAUSE_S))
                announced.append(time.monotonic())
                feed.announce(batch.step)
    model.stop()
    return summary(answered, taken), summary(announced[:-1], asked[1:])


def summary(starts, ends):
    ms = [1000 * (end - start) for start, end in zip(starts, ends, strict=True)]
    return f"{median(ms):.1f} ms ({quantiles(ms, n=20)[-1]:.1f})"


def main():
    rows = []
    for name, flags in {"everysec": ("--appendonly", "yes"), "always": DURABLE}.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.closing(Stage(Path(folder), *flags)) as stage,
        ):
            rows.append([f"`{name}`", *measure(stage)])
    print_table(["`appendfsync`", "Last reply to `take`", "`announce` to a request"], rows)


main()
