"""MathRubric's processes. Once one has died or hung, verifiers scores every answer as wrong."""

import time
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import Any

from verifiers.utils import thread_utils

from ..verifiers_guards.faults import faults


def _renew(rubric: Any) -> None:
    old = rubric.executor
    for process in list((old._processes or {}).values()):
        process.kill()
    old.shutdown(wait=False)
    rubric.executor = ProcessPoolExecutor(old._max_workers)
    thread_utils.unregister_executor(rubric.executor_name)
    _watch(rubric)


def _watch(rubric: Any) -> None:
    submit = rubric.executor.submit
    deadlines: dict[Future[Any], float] = {}

    def watched(*args: Any) -> Any:
        has_hung = any(time.monotonic() > deadline for deadline in list(deadlines.values()))
        try:
            job = None if has_hung else submit(*args)
        except BrokenExecutor:
            job = None
        if job is None:
            _renew(rubric)
            return rubric.executor.submit(*args)
        # The scoring has failed until the job is known to have ended well.
        failures, fault = faults.get([]), RuntimeError("MathRubric's process died or hung")
        failures.append(fault)

        def settle(job: Future[Any]) -> None:
            del deadlines[job]
            if not job.cancelled() and not job.exception():
                failures.remove(fault)

        deadlines[job] = time.monotonic() + rubric.HARD_TIMEOUT_SECONDS
        job.add_done_callback(settle)
        return job

    rubric.executor.submit = watched


def watch(rubrics: Iterable[Any]) -> None:
    """By name, since importing MathRubric needs math-verify and takes a second."""
    for rubric in {id(rubric): rubric for rubric in rubrics}.values():
        if any(base.__name__ == "MathRubric" for base in type(rubric).__mro__) and isinstance(
            getattr(rubric, "executor", None), ProcessPoolExecutor
        ):
            _watch(rubric)
