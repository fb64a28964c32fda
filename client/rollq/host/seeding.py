"""Makes a data set that is drawn from the global random generators the same in every process."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

_after_loading: dict[str, Any] = {}


def _generators() -> Iterator[tuple[str, Any, Any, Any]]:
    yield "random", random.getstate, random.setstate, random.seed
    if numpy := sys.modules.get("numpy"):
        yield "numpy", numpy.random.get_state, numpy.random.set_state, numpy.random.seed


@contextlib.contextmanager
def same_each_time(is_loading: bool = False) -> Iterator[None]:
    """Each use goes on from where loading left the generators, so a seed that the code set there
    holds. Rollouts get the generators back as they were, or each host would play the same ones."""
    outside = {name: get() for name, get, _, _ in _generators()}
    for name, _, put, seed in _generators():
        if name in _after_loading:
            put(_after_loading[name])
        else:
            seed(0)
    try:
        yield
    finally:
        for name, get, put, _ in _generators():
            if is_loading and name in outside:
                _after_loading[name] = get()
            if name in outside:
                put(outside[name])
