"""The host's methods for the `python` and `math` rewards of a TOML environment."""

import inspect
from collections.abc import Callable, Mapping
from types import ModuleType

from ..reward_functions import BadResult, RewardFunction, call_beside_loop, encode_result
from ..scoring import Scorer
from .code import load_code
from .errors import without_secrets
from .interface import Json, Refused
from .math_reward import load_math


def _blank_notes(scores: object) -> object:
    if isinstance(scores, list):
        return list(map(_blank_notes, scores))
    if isinstance(scores, dict):
        return {name: _blank_notes(value) for name, value in scores.items()}
    return without_secrets(scores) if isinstance(scores, str) else scores


class Rewards:
    """Each name in METHODS is a method of the protocol."""

    METHODS = ("reward", "check")

    def __init__(self, functions: Mapping[str, RewardFunction]) -> None:
        self._functions = functions

    def describe(self) -> Json:
        return {"fields": {name: function.fields for name, function in self._functions.items()}}

    async def reward(self, function: str, request: Json) -> object:
        result = await call_beside_loop(lambda: self._functions[function].call(request))
        try:
            return _blank_notes(encode_result(result, request))
        except BadResult as error:
            raise Refused(str(error)) from error

    async def check(self) -> None:
        return

    async def shut_down(self) -> None:
        return


def _own_functions(module: ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if isinstance(value, Scorer)
        or (inspect.isfunction(value) and value.__module__ == module.__name__)
    ]


def _find(module: ModuleType, name: str) -> RewardFunction:
    function: Callable[..., object] | None = getattr(module, name, None)
    if not callable(function):
        known = ", ".join(_own_functions(module)) or "none"
        raise Refused(f"{module.__file__} has no function `{name}`; it has: {known}")
    try:
        return RewardFunction(function.__wrapped__ if isinstance(function, Scorer) else function)
    except (TypeError, ValueError) as error:
        raise Refused(f"`{name}` in {module.__file__}: {error}") from error


def load(request: Json) -> tuple[Rewards, str]:
    if request["kind"] == "math":
        function, version = load_math(request.get("fingerprint"))
        return Rewards({name: RewardFunction(function) for name in request["functions"]}), version
    Scorer.is_in_host = True
    module, found = load_code(request["code"], request.get("fingerprint"))
    return Rewards({name: _find(module, name) for name in request["functions"]}), found
