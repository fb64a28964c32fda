"""Checks the guarantee from the trainer's side, by the public format alone.

It expects a numbered_env with more examples than the run draws, and a model that gives no good
reply but RIGHT or WRONG. Any other text in a group is the remains of a failure."""

import struct
from collections import Counter
from dataclasses import dataclass, field

from mock_model import message_ids
from pipeline import question_number

RIGHT, WRONG = "Surely \\boxed{A}", "Perhaps \\boxed{B}"
REWARDS = {RIGHT: 1, WRONG: 0}
FINAL_OUTCOMES = ("delivered", "failed", "filtered")


@dataclass
class Findings:
    lost: list = field(default_factory=list)
    doubled: list = field(default_factory=list)
    failures_scored: list = field(default_factory=list)
    too_stale: list = field(default_factory=list)

    def __bool__(self):
        return any(vars(self).values())


def sampled_ids(segment):
    ids = struct.unpack(f"<{len(segment['mask'])}I", segment["token_ids"])
    return [id for id, sampled in zip(ids, segment["mask"], strict=True) if sampled]


def is_sound(rollout, mean):
    (message,), (segment,) = rollout["completion"], rollout["segments"]
    return (
        rollout["reward"] == REWARDS.get(message["content"])
        and abs(rollout["advantage"] - (rollout["reward"] - mean)) < 1e-9
        and sampled_ids(segment) == message_ids(message)
    )


class Witness:
    def __init__(self, group_size, max_staleness):
        self.findings = Findings()
        self.rollouts = 0
        self._group_size, self._max_staleness = group_size, max_staleness
        self._read = {}  # The stream ID, by seq.
        self._examples = set()

    def take(self, entries):
        """Entries of `groups`, as the trainer reads them."""
        found = self.findings
        for entry in entries:
            group, name = entry["group"], f"group {entry['id']} (task {entry['seq']})"
            rollouts, example = group["rollouts"], question_number(group["prompt"])
            if entry["seq"] in self._read or example in self._examples:
                found.doubled.append(f"{name} repeats example {example}")
            if len(rollouts) != self._group_size or example != entry["example"]:
                found.lost.append(f"{name} is not the whole of example {entry['example']}")
            if int(entry["id"].partition("-")[0]) - 1 - entry["version"] > self._max_staleness:
                found.too_stale.append(f"{name} has version {entry['version']}")
            mean = sum(rollout["reward"] for rollout in rollouts) / len(rollouts)
            found.failures_scored += [
                f"{name} scores {rollout['completion']}"
                for rollout in rollouts
                if not is_sound(rollout, mean)
            ]
            self._read[entry["seq"]] = entry["id"]
            self._examples.add(example)
            self.rollouts += len(rollouts)

    def reconcile(self, ledger, admitted, asked):
        """For a run that has ended. `asked` holds every example that the model was sent."""
        found = self.findings
        counts = Counter(entry["seq"] for entry in ledger)
        found.lost += [f"task {n} has no outcome" for n in range(1, admitted + 1) if not counts[n]]
        found.doubled += [f"task {n} has {k} outcomes" for n, k in counts.items() if k > 1]

        delivered = {
            entry["seq"]: f"{entry['step']}-{entry['index']}"
            for entry in ledger
            if entry["outcome"] == "delivered"
        }
        found.lost += [
            f"the trainer and the ledger differ on task {seq} at {id}"
            for seq, id in delivered.items() ^ self._read.items()
        ]

        # Examples that are served again go ahead of new ones, and the run needs just as many as
        # it delivers. So it draws a further one only for each that failed.
        drawn = {entry["example"] for entry in ledger}
        settled = {entry["example"] for entry in ledger if entry["outcome"] in FINAL_OUTCOMES}
        found.lost += [f"example {n} was never served again" for n in drawn - settled]
        found.lost += [f"example {n} is not in the ledger" for n in asked - drawn]
