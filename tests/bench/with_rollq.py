"""rollq: a broker and one worker, with this process as the trainer.

Groups are committed to Redis, and CPU and memory are the sum of both processes. A beat counts as
missed if a timer in the worker runs later than a beat lasts, or either side warns of silence.
"""

import re
import time
from pathlib import Path

from stage import GROUP, PATIENCE, Meter, family_cpu_seconds, megabytes
from watching import Site

# A worker beats eight times a lease, and one that is silent for a lease loses its tasks.
LEASE_SECONDS = 2
BEAT_SECONDS = LEASE_SECONDS / 8


def is_idle(process):
    before = family_cpu_seconds(process.pid)
    time.sleep(0.1)
    return family_cpu_seconds(process.pid) - before < 0.002


def stalls(site):
    """How often the worker's loop was held up for longer than a beat."""
    buckets = dict(
        re.findall(r'loop_lag_seconds_bucket{le="(.*)"} (\d+)', site.get("/metrics").text)
    )
    return int(buckets["+Inf"]) - int(buckets[str(BEAT_SECONDS)])


def measure(stage, url, env, tokens, in_flight, count, steps=1):
    """Returns the cost of `steps` steps of `count` rollouts, and the groups still in the stream.

    The cost also has `worker_mb`, and `missed_beats`.
    """
    # A run that starts from a checkpoint admits nothing until that step is announced.
    with stage.run(
        url,
        env=[env],
        batch_size=count,
        start_step=1,
        max_steps=1 + steps,
        max_async_level=4,
        inference={"tokens": tokens},
        broker={"lease_seconds": LEASE_SECONDS},
    ) as run:
        broker = run.start_broker()
        broker.wait_for_log("serving the run")
        site = Site()
        worker = run.start_worker("-c", in_flight, "--allow", Path(__file__).parent, *site.flags)
        worker.wait_for_log("joined the run")
        worker.wait_for(lambda: is_idle(worker), "end of its start-up")

        def train():
            full = int(run.field("delivered")) * GROUP // count
            if full < steps:
                run.announce(1 + full)
            return full == steps

        meter = Meter(stage, broker.pid, worker.pid)
        worker.wait_for(train, "last step", PATIENCE)
        cost = meter.read()
        cost.worker_mb = megabytes(worker.pid)
        silences = broker.log.count("fell silent") + worker.log.count("waiting for a broker")
        cost.missed_beats = silences + stalls(site)
        return cost, [entry["group"] for entry in run.groups()]
