"""Trains on a run, rewinds it once, and prints what it read, with whichever client is on the path.

Usage: python rewinding_trainer.py REDIS_URL RUN"""

import json
import sys

import rollq


def train(feed, batch):
    feed.announce(batch.step, model=f"adapter-{batch.step}")
    return {
        "seqs": [group.seq for group in batch.groups],
        "rewards": [rollout.reward for rollout in batch.rollouts],
        "tokens": len(batch.packed().token_ids),
    }


with rollq.Feed(*sys.argv[1:]) as feed:
    steps = {step: train(feed, feed.take(step)) for step in (1, 2)}
    generation = feed.rewind(1)
    feed.announce(1, model="adapter-1")
    steps |= {batch.step: train(feed, batch) for batch in feed}
    feed.wait_until_complete()
    rounds = {ended.step: len(ended.groups) for ended in feed.evals()}
    read = {"client": rollq.__file__, "generation": generation, "steps": steps, "rounds": rounds}
    json.dump(read, sys.stdout)
