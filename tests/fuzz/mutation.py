"""What the fuzz targets in Python share: seeded changes to JSON messages, and a command line."""

import argparse
import itertools
import json
import random
import sys
import time

MAX_EDITS = 3
DEEP = "deep"  # Stands for lists nested deeper than Python's own encoder could write them.
VALUES = [None, True, False, 0, -1, 0.5, 2**64, 10**400, 1e308, float("nan"), float("inf")]
VALUES += ["", "0", "false", "é\0\ud83d", [], [None], [[]], [{}], {}, {"\0": 1}, DEEP]


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def _copy(value):
    return json.loads(json.dumps(value))


def _edit_value(rng, message):
    root = [_copy(message)]
    places = list(_places(root))
    holder, key = rng.choice(places)
    other_holder, other_key = rng.choice(places)
    choice = rng.random()
    if choice < 0.2 and holder is not root:
        del holder[key]
    else:
        holder[key] = _copy(other_holder[other_key] if choice < 0.4 else rng.choice(VALUES))
    return root[0]


def _edit_bytes(rng, line):
    at = rng.randrange(len(line) + 1)
    added = rng.randbytes(rng.randrange(3)).replace(b"\n", b"")
    return line[:at] + added + line[at + rng.choice([0, 1, 8, len(line)]) :]


def mutate(rng, messages):
    """The messages as lines without their ends, a few of them changed."""
    messages = list(messages)
    for _ in range(rng.randint(1, MAX_EDITS)):
        at = rng.randrange(len(messages))
        messages[at] = _edit_value(rng, messages[at])
    depth = rng.choice([30, 900, 20_000])
    nested = "[" * depth + "]" * depth
    lines = [json.dumps(m).replace(f'"{DEEP}"', nested).encode() for m in messages]
    if rng.random() < 0.2:
        at = rng.randrange(len(lines))
        lines[at] = _edit_bytes(rng, lines[at])
    return lines


def fuzz(check, conversations):
    """Gives `check` each conversation as it is, and then mutations of them."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=1)
    limit = parser.add_mutually_exclusive_group(required=True)
    limit.add_argument("--rounds", type=int)
    limit.add_argument("--seconds", type=float)
    options = parser.parse_args()
    for messages in conversations:
        assert check([json.dumps(m).encode() for m in messages]), f"no score for {messages}"
    rng, started, scored = random.Random(options.seed), time.monotonic(), 0
    for done in itertools.count():
        if done == options.rounds or time.monotonic() - started > (options.seconds or float("inf")):
            break
        lines = mutate(rng, rng.choice(conversations))
        try:
            scored += check(lines)
        except BaseException:
            print(f"Seed {options.seed}, round {done}:", file=sys.stderr)
            print(*(line[:400] for line in lines), sep="\n", file=sys.stderr)
            raise
    print(f"Done {done} runs, of which {scored} were scored", file=sys.stderr)
