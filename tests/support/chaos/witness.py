"""Checks the guarantee from the trainer's side, by the public format alone.

It expects the scenario's upstreams, and more examples than the run draws."""

import struct
from collections import Counter
from dataclasses import dataclass, field

from mock_model import message_ids

from . import scenario
from .scenario import CONTEXT, GROUP_SIZE, RIGHT, SCORER_WEIGHT, WRONG, example_of

FINAL_OUTCOMES = ("delivered", "failed", "filtered")


@dataclass
class Findings:
    lost: list = field(default_factory=list)
    doubled: list = field(default_factory=list)
    false_rewards: list = field(default_factory=list)
    failed_examples: list = field(default_factory=list)
    too_stale: list = field(default_factory=list)

    def __bool__(self):
        return any(vars(self).values())


def sampled_ids(segment):
    ids = struct.unpack(f"<{len(segment['mask'])}I", segment["token_ids"])
    return [id for id, sampled in zip(ids, segment["mask"], strict=True) if sampled]


def flaw_of(rollout, example, mean):
    """None if well upstreams could have given this rollout."""
    messages, segments = rollout["completion"], rollout["segments"]
    replies = [message for message in messages if message["role"] == "assistant"]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    if [sampled_ids(s) for s in segments] != [[id for m in replies for id in message_ids(m)]]:
        return "does not have the tokens that were sampled"
    text, length = (replies[-1]["content"] or "") if replies else "", len(segments[0]["mask"])
    if length != CONTEXT and not (text.endswith((RIGHT, WRONG)) and rollout["stop"] == "answered"):
        return f"was cut short at {length} tokens ({rollout['stop']})"
    if results != [scenario.tool_result(example)] * scenario.needs_tool(example):
        return f"has the tool results {results}"
    if rollout["reward"] != text.endswith(RIGHT) + SCORER_WEIGHT * scenario.score(text):
        return f"has the reward {rollout['reward']} for {text!r}"
    if abs(rollout["advantage"] - (rollout["reward"] - mean)) > 1e-9:
        return f"has the advantage {rollout['advantage']}"
    return None


class Witness:
    def __init__(self, max_staleness):
        self.findings = Findings()
        self.rollouts = 0
        self._max_staleness = max_staleness
        self._read = {}  # The stream ID, by seq.
        self._examples = set()

    def take(self, entries):
        """Entries of `groups`, as the trainer reads them."""
        found = self.findings
        for entry in entries:
            group, name = entry["group"], f"group {entry['id']} (task {entry['seq']})"
            rollouts, example = group["rollouts"], example_of(group["prompt"])
            if entry["seq"] in self._read or example in self._examples:
                found.doubled.append(f"{name} repeats example {example}")
            if len(rollouts) != GROUP_SIZE or example != entry["example"]:
                found.lost.append(f"{name} is not the whole of example {entry['example']}")
            if int(entry["id"].partition("-")[0]) - 1 - entry["version"] > self._max_staleness:
                found.too_stale.append(f"{name} has version {entry['version']}")
            mean = sum(rollout["reward"] for rollout in rollouts) / len(rollouts)
            flaws = (flaw_of(rollout, example, mean) for rollout in rollouts)
            found.false_rewards += [f"a rollout of {name} {flaw}" for flaw in flaws if flaw]
            self._read[entry["seq"]] = entry["id"]
            self._examples.add(example)
            self.rollouts += len(rollouts)

    def reconcile(self, ledger, admitted, asked):
        """For a run that has ended. `asked` holds every example that the model was sent."""
        found = self.findings
        counts = Counter(entry["seq"] for entry in ledger)
        found.lost += [f"task {n} has no outcome" for n in range(1, admitted + 1) if not counts[n]]
        found.doubled += [f"task {n} has {k} outcomes" for n, k in counts.items() if k > 1]
        found.failed_examples += [
            f"example {entry['example']}: {entry['reason']}"
            for entry in ledger
            if entry["outcome"] == "failed"
        ]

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
