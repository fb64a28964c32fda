"""Scores with verifiers' rubrics, except that what goes wrong is a failure and not a zero."""

import copy
import functools
import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import verifiers as vf

from ...interface import Json, Score
from ..verifiers_guards.faults import faults

MAX_CACHED_FUNCTIONS = 4096
WRITTEN = ("reward", "advantage", "metrics")  # What verifiers sets in a state and in its steps.

# What a group's reward functions have returned, by rubric, function and state.
Results = dict[tuple[int, int, int], list[float]]


@dataclass
class _Attempt:
    states: set[int]
    earlier: Results
    results: Results


_attempt: ContextVar[_Attempt] = ContextVar("attempt")


def rubrics_in(rubric: Any, seen: set[int] | None = None) -> Iterator[Any]:
    seen = set() if seen is None else seen
    if isinstance(rubric, vf.Rubric) and id(rubric) not in seen:
        seen.add(id(rubric))
        yield rubric
        owners = [getattr(func, "__self__", None) for func in rubric.funcs]
        for part in (*vars(rubric).values(), *getattr(rubric, "rubrics", ()), *owners):
            yield from rubrics_in(part, seen)


def _cached(compute: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """verifiers reads a function's signature at every call, which costs more than most calls."""
    cached = functools.lru_cache(MAX_CACHED_FUNCTIONS)(compute)
    return lambda func: compute(func) if type(func).__hash__ is None else cached(func)


@_cached
def _parameters(func: Any) -> tuple[str, ...] | None:
    parameters = inspect.signature(func).parameters
    takes_all = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    return None if takes_all else tuple(parameters)


async def call_with(func: Any, objects: Json) -> Any:
    """Passes `func` those of `objects` that it takes."""
    names = _parameters(func)
    result = func(**(objects if names is None else {n: objects[n] for n in names if n in objects}))
    return await result if inspect.isawaitable(result) else result


async def _call(rubric: Any, func: Any, states: Sequence[Any], is_group: bool) -> list[float]:
    objects = rubric.group_score_objects(states) if is_group else rubric.score_objects(states[0])
    result = await call_with(func, objects)
    try:
        numbers = [float(number) for number in (result if is_group else [result])]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) != len(states):
        wanted = f"{len(states)} numbers" if is_group else "a number"
        name = getattr(func, "__name__", func)
        raise TypeError(f"the reward function {name} returned {result!r:.80}, not {wanted}")
    return numbers


async def _call_once(rubric: Any, func: Any, states: Sequence[Any], is_group: bool) -> list[float]:
    """A function may change the state or pay a judge, so one that has returned is not called by
    the next attempt. One that may depend on a failed one is left for that attempt."""
    attempt, failures = _attempt.get(None), faults.get([])
    key, zeros = (id(rubric), id(func), id(states[0])), [0.0] * len(states)
    if attempt and key in attempt.earlier:
        return attempt.earlier[key]
    if failures:
        return zeros
    verdicts = [copy.copy(state.get("judge_response")) for state in states]
    own: list[BaseException] = []
    token = faults.set(own)
    try:
        numbers = await _call(rubric, func, states, is_group)
    except (Exception, SystemExit) as error:
        own.append(error)
    finally:
        faults.reset(token)
    if not own:
        if attempt and id(states[0]) in attempt.states:
            attempt.results[key] = numbers
        return numbers
    failures.extend(own)
    # JudgeRubric would give the next attempt the verdict that could not be read.
    for state, verdict in zip(states, verdicts, strict=True):
        _restore(state, "judge_response", verdict)
    return zeros


def _restore(holder: Any, name: str, value: Any) -> None:
    if name in holder:
        holder[name] = value


async def _call_individual(rubric: Any, func: Any, state: Any) -> float:
    return (await _call_once(rubric, func, [state], is_group=False))[0]


async def _call_group(rubric: Any, func: Any, states: Sequence[Any]) -> list[float]:
    return await _call_once(rubric, func, states, is_group=True)


def install() -> None:
    is_group = _cached(functools.partial(vf.Rubric._is_group_func, None))
    vf.Rubric._is_group_func = lambda rubric, func: is_group(func)
    vf.Rubric._call_individual_reward_func = _call_individual
    vf.Rubric._call_group_reward_func = _call_group


def _score_of(state: Any) -> Score:
    notes = {"stop_condition": state.get("stop_condition")}
    if (error := state.get("error")) is not None:
        notes["error"] = type(error).__name__
    if state.get("reward") is None:
        raise TypeError('the rubric left state["reward"] unset')
    metrics = dict(state.get("metrics") or {})
    return Score(state["reward"], metrics, {k: str(v) for k, v in notes.items() if v})


async def score(rubric: Any, states: list[Any], results: Results) -> list[Score]:
    """`results` is kept by the caller from one attempt to the next."""
    holders = [holder for state in states for holder in (state, *(state.get("trajectory") or ()))]
    before = [(holder, n, copy.copy(holder.get(n))) for holder in holders for n in WRITTEN]
    failures: list[BaseException] = []
    faults.set(failures)
    _attempt.set(_Attempt(set(map(id, states)), dict(results), results))
    timings = [state["timing"].scoring for state in states if "timing" in state]
    for timing in timings:
        timing.start = time.time()
    try:
        await rubric.score_group(states)
        if failures:
            raise failures[0]
    except BaseException:
        for entry in before:
            _restore(*entry)
        raise
    for timing in timings:
        timing.end = time.time()
    return [_score_of(state) for state in states]
