"""What well upstreams say. The witness takes anything else in a group for the remains of a fault.

A token is a byte. A reply rambles and then ends with RIGHT or WRONG, or rambles until it has
filled the CONTEXT."""

import zlib

RIGHT, WRONG = "Surely \\boxed{A}", "Perhaps \\boxed{B}"
GROUP_SIZE = 8
CONTEXT = 512
SHORT_CONTEXT = 128  # It holds some conversations, cuts off most, and is too short for a few.
SCORER_WEIGHT = 0.5
TOOL = "look_up"


def question(example):
    return f"Question {example}?".ljust(20 + example * 37 % 120, ".")


def example_of(messages):
    """None for a probe."""
    _, found, rest = messages[0]["content"].partition("Question ")
    return int(rest.partition("?")[0]) if found else None


def needs_tool(example):
    return example % 8 == 0


def tool_result(example):
    return f"Page {example * 7}"


def score(text):
    """Never 0, which is what a failure would most likely be taken for."""
    return (zlib.crc32(text.encode()) % 64 + 1) / 64
