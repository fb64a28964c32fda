"""What a reward function may take and return, whether it is served or runs in a host."""

import asyncio
import contextlib
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsFloat

FIELDS = ("prompt", "completion", "parsed", "answer", "info")
# `**kwargs` gets none of these.
ASKED_FIELDS = ("input_tokens", "output_tokens", "is_truncated", "stop", "group")
GROUP_FIELDS = ("prompt", "answer", "info", "group")

Scores = float | dict[str, float | str]


class BadRequest(ValueError):
    """The request lacks what the function needs."""


class BadResult(ValueError):
    """The function returned something that is no score."""


class RewardFunction:
    """Raises TypeError if the function needs an argument that rollq does not have."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        self._required = [p.name for p in named if p.default is p.empty]
        known = GROUP_FIELDS if "group" in self._required else FIELDS + ASKED_FIELDS
        for name in self._required:
            if name not in known:
                what = "a scorer of a `group`" if known is GROUP_FIELDS else "a scorer"
                raise TypeError(f"{what} cannot take `{name}`; it may take {', '.join(known)}")
        wanted = {p.name for p in named}
        if any(p.kind is p.VAR_KEYWORD for p in parameters):
            wanted.update(FIELDS)
        if not wanted.isdisjoint(set(known) - set(GROUP_FIELDS)):
            wanted.discard("group")  # It is optional, and cannot come with these.
        self.fields = [name for name in known if name in wanted]

    def call(self, request: Mapping[str, Any]) -> object:
        """What an `async` function returns is still to be awaited."""
        if missing := [n for n in self._required if n in ASKED_FIELDS and n not in request]:
            raise BadRequest(f"the scorer needs more; add `fields = {missing}` to its [[reward]]")
        given = [name for name in self.fields if name in FIELDS or name in request]
        return self._function(**{name: request.get(name) for name in given})


def _finite(value: object) -> float:
    if isinstance(value, SupportsFloat) and not isinstance(value, str):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(value):
                return float(value)
    raise BadResult(f"the scorer returned {value!r:.200}, which is not a finite number")


def _scores(result: object) -> Scores:
    if not isinstance(result, Mapping):
        return _finite(result)
    return {str(name): v if isinstance(v, str) else _finite(v) for name, v in result.items()}


def encode_result(result: object, request: Mapping[str, Any]) -> Scores | list[Scores]:
    if "group" not in request:
        return _scores(result)
    members = result.tolist() if hasattr(result, "tolist") else result
    if not isinstance(members, Sequence) or len(members) != len(request["group"]):
        raise BadResult(
            f"the scorer returned {result!r:.200}, but must return a list with a score for each "
            f"of the {len(request['group'])} in `group`"
        )
    return [_scores(member) for member in members]


async def call_beside_loop(call: Callable[[], object]) -> object:
    """On the loop's thread, but as if no loop ran there, so that it may use `asyncio.run`."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[tuple[object, BaseException | None]] = loop.create_future()

    def run() -> None:
        if outcome.cancelled():
            return
        asyncio._set_running_loop(None)
        try:
            outcome.set_result((call(), None))
        except BaseException as error:  # A future cannot hold StopIteration.
            outcome.set_result((None, error))
        finally:
            asyncio._set_running_loop(loop)
            asyncio.set_event_loop(loop)

    loop.call_soon(run)
    result, error = await outcome
    if error:
        raise error
    return await result if inspect.isawaitable(result) else result
