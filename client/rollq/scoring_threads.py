"""Which thread a served reward function runs on.

Plain functions run side by side, a thread for each connection. But only the main thread may set a
signal handler, as math-verify does for its timeouts, so a function that tries is moved there."""

import asyncio
import contextlib
import functools
import inspect
import logging
import signal
import threading
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any

from .reward_functions import call_beside_loop


class _SharedLoop:
    """The one event loop of all `async` scorers, as what they share binds itself to a loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self.thread: threading.Thread | None = None

    def _claim(self, thread: threading.Thread) -> tuple[asyncio.AbstractEventLoop, bool]:
        with self._lock:
            self._loop = self._loop or asyncio.new_event_loop()
            self.thread = self.thread or thread
            return self._loop, self.thread is thread

    def run(self, coroutine: Coroutine[Any, Any, object]) -> object:
        spare = threading.Thread(target=self._serve_in_background, daemon=True)
        loop, is_needed = self._claim(spare)
        if is_needed:
            spare.start()
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    def _serve_in_background(self) -> None:
        while self._loop:
            # One call that exits must not leave every later one waiting.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()

    def run_here_during(self, work: Callable[[], None]) -> None:
        """`work` gets another thread meanwhile, unless the loop has one already."""
        loop, is_ours = self._claim(threading.current_thread())
        if not is_ours:
            work()
            return
        ended = loop.create_future()

        def work_and_end() -> None:
            try:
                work()
            finally:
                loop.call_soon_threadsafe(ended.set_result, None)

        try:
            threading.Thread(target=work_and_end, daemon=True).start()
            while not ended.done():
                with contextlib.suppress(SystemExit):
                    loop.run_until_complete(ended)
        finally:
            self.thread = None


_loop = _SharedLoop()
_log = logging.getLogger(__name__)
_misplaced: ContextVar[list[object]] = ContextVar("misplaced")  # The signals of one call.


@functools.cache
def _watch_signals() -> None:
    """The exception alone would not show it: many a reward function catches all and returns 0."""
    original = signal.signal

    def watched(signalnum: Any, handler: Any) -> Any:
        if threading.current_thread() is not threading.main_thread():
            _misplaced.get([]).append(signalnum)
        return original(signalnum, handler)

    signal.signal = watched


def serve_around(accept: Callable[[], None], needs_main_thread: bool) -> None:
    """Runs a server's loop, and keeps the main thread for the functions if this is it."""
    _watch_signals()
    if threading.current_thread() is threading.main_thread():
        _loop.run_here_during(accept)
    elif needs_main_thread and _loop.thread is not threading.main_thread():
        raise RuntimeError("with main_thread=True, run the server from the main thread")
    else:
        accept()


class Placement:
    """Of one function."""

    def __init__(self, on_main_thread: bool) -> None:
        self.on_main_thread = on_main_thread
        self._has_warned = False

    def _must_move(self, error: Exception | None = None) -> bool:
        wants_main = _misplaced.get() or "only works in main thread" in str(error)
        return bool(wants_main) and _loop.thread is threading.main_thread()

    def _run(self, call: Callable[[], object]) -> object:
        if not self.on_main_thread:
            try:
                result = call()
                if not self._must_move():
                    return _loop.run(result) if inspect.iscoroutine(result) else result
            except Exception as error:
                if not self._must_move(error):
                    raise
            self.on_main_thread = True
            _misplaced.get().clear()
        return _loop.run(call_beside_loop(call))

    def run(self, call: Callable[[], object]) -> object:
        _misplaced.set([])
        result = self._run(call)
        # No failure, since it may have a sound way to do without.
        if _misplaced.get() and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "the scorer could not set a signal handler, and went on, so its scores may be "
                "wrong; serve it from the main thread, and start no thread for that part"
            )
        return result
