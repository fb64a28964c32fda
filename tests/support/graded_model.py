"""A model that finds some of numbered_env's questions harder than others."""

import itertools
import random
from collections import defaultdict

from pipeline import question_number


def graded(chance, seed=None):
    """A handler that answers question N rightly with `chance(N)`.

    Without a seed it keeps to that share exactly, so that no group is lucky."""
    turns, luck = defaultdict(itertools.count), random.Random(seed)

    def handler(body, headers):
        number = question_number(body["messages"])
        if number is None:
            return "Hello"
        share, turn = chance(number), next(turns[number])
        if seed is None:
            is_right = int((turn + 1) * share) > int(turn * share)
        else:
            is_right = luck.random() < share
        return r"\boxed{A}" if is_right else r"\boxed{B}"

    return handler
