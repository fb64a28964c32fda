"""Keeps the failures that verifiers, or an environment, would catch and turn into a score."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

E = TypeVar("E", bound=BaseException)

# Of the rollout or the scoring that this task, or this thread, works for.
faults: ContextVar[list[BaseException]] = ContextVar("faults")


def blame(error: E) -> E:
    """That work now fails, whoever catches `error`."""
    faults.get([]).append(error)
    return error


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error`, and then what it was raised from."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__
