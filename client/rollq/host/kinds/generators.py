"""Gives an episode the global random generators to itself, since games seed those and draw from
them while other episodes are under way."""

import array
import contextlib
import inspect
import random
import types
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy


class Generators:
    """The states of `random` and `numpy.random`, which start as if just seeded."""

    def __init__(self, seed: int) -> None:
        random.seed(seed)
        numpy.random.seed(seed)
        self._save()

    def _save(self) -> None:
        version, words, gauss = random.getstate()
        self._python = version, array.array("I", words), gauss  # A tenth of the tuple's size.
        self._numpy = numpy.random.get_state()

    @contextlib.contextmanager
    def _in_place(self) -> Iterator[None]:
        version, words, gauss = self._python
        random.setstate((version, tuple(words), gauss))
        numpy.random.set_state(self._numpy)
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
                with self._in_place():
                    awaited = resume(value)
            except StopIteration as end:
                return end.value
            try:
                resume, value = steps.send, (yield awaited)
            except BaseException as error:
                resume, value = steps.throw, error

    async def call(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """`function` may be async. The tasks and threads that it starts are not covered."""
        with self._in_place():
            result = function(*args, **keywords)
        return await self._drive(result.__await__()) if inspect.isawaitable(result) else result
