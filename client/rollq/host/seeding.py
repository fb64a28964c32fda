"""Keeps the users of the global generators, `random` and `numpy.random`, from disturbing each
other, so that a seed gives the same in every process whatever else is under way there."""

import array
import contextlib
import copy
import inspect
import random
import types
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy


class Generators:
    """Their states, for one user. With no seed, the states that they have now."""

    def __init__(self, seed: int | None = None) -> None:
        if seed is not None:
            random.seed(seed)
            numpy.random.seed(seed)
        self._save()

    def _save(self) -> None:
        version, words, gauss = random.getstate()
        self._python = version, array.array("I", words), gauss  # A tenth of the tuple's size.
        self._numpy = numpy.random.get_state()

    def restore(self) -> None:
        version, words, gauss = self._python
        random.setstate((version, tuple(words), gauss))
        numpy.random.set_state(self._numpy)

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        self.restore()
        try:
            yield
        finally:
            self._save()

    @types.coroutine
    def _drive(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """As `yield from steps`, with the states put back each time that it resumes."""
        resume: Callable[[Any], Any] = steps.send
        value = None
        while True:
            try:
                with self.in_place():
                    awaited = resume(value)
            except StopIteration as end:
                return end.value
            try:
                resume, value = steps.send, (yield awaited)
            except BaseException as error:
                resume, value = steps.throw, error

    async def call(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """`function` may be async. The tasks and threads that it starts are not covered."""
        with self.in_place():
            result = function(*args, **keywords)
        return await self._drive(result.__await__()) if inspect.isawaitable(result) else result


_after_loading: Generators | None = None


@contextlib.contextmanager
def same_each_time(is_loading: bool = False) -> Iterator[None]:
    """For data sets. Each use goes on from where loading left the generators, so a seed that the
    code set there holds. They are then put back, or each host would play the same rollouts."""
    global _after_loading
    outside = Generators()
    inside = copy.copy(_after_loading or Generators(0))
    try:
        with inside.in_place():
            yield
    finally:
        if is_loading:
            _after_loading = inside
        outside.restore()
