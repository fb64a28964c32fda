"""Which thread a served reward function runs on.

Plain functions run side by side, a thread for each connection. But only the main thread may set a
signal handler, as math-verify does for its timeouts, so a function that tries is moved there."""

import asyncio
import contextlib
import inspect
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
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
_this_call = threading.local()


@contextlib.contextmanager
def _watching_signals() -> Iterator[None]:
    """The exception alone would not show it: many a reward function catches all and returns 0."""
    original = signal.signal

    def watched(*args: Any, **kwargs: Any) -> Any:
        _this_call.has_set_signal = True
        return original(*args, **kwargs)

    signal.signal = watched
    try:
        yield
    finally:
        signal.signal = original


def serve_around(accept: Callable[[], None]) -> None:
    """Runs a server's loop, and keeps the main thread for the functions if this is it."""
    if threading.current_thread() is not threading.main_thread():
        accept()
        return
    with _watching_signals():
        _loop.run_here_during(accept)


class Placement:
    """Of one function."""

    def __init__(self, on_main_thread: bool) -> None:
        self._on_main_thread = on_main_thread

    def _must_move(self, error: Exception | None = None) -> bool:
        wants_main = _this_call.has_set_signal or "only works in main thread" in str(error)
        return wants_main and _loop.thread is threading.main_thread()

    def run(self, call: Callable[[], object]) -> object:
        if not self._on_main_thread:
            _this_call.has_set_signal = False
            try:
                result = call()
                if not self._must_move():
                    return _loop.run(result) if inspect.iscoroutine(result) else result
            except Exception as error:
                if not self._must_move(error):
                    raise
            self._on_main_thread = True
        return _loop.run(call_beside_loop(call))
