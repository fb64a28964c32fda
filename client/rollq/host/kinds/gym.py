"""Plain objects with `reset` and `step` in Gymnasium's manner, such as GEM's games, and
TextArena's games for one player. docs/python-environments.md gives the rules."""

import contextlib
import inspect
import math
import numbers
import re
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy

from ..interface import Environment, Json, Refused, Stop
from ..seeding import Generators
from .stepped import BadCall, Step, SteppedEnvironment, SteppedEpisode, as_text

METRIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,64}")
MAX_METRICS = 32
JSON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


def _is_from(library: str, thing: object) -> bool:
    return any(base.__module__.partition(".")[0] == library for base in type(thing).__mro__)


def _is_number(value: Any) -> bool:
    with contextlib.suppress(OverflowError):
        return isinstance(value, numbers.Real | numpy.bool_) and math.isfinite(value)
    return False


def _reward_of(value: Any) -> float:
    if not _is_number(value):
        raise Refused(f"a reward must be a finite number, not {reprlib.repr(value)}")
    return float(value)


def _tools_of(game: object) -> list[Json]:
    tools = getattr(game, "tools", None) or []
    if _is_from("gem", game):  # Its own are objects, which find their calls in the reply's text.
        tools = [tool for tool in tools if isinstance(tool, dict)]
    functions = [t.get("function", t) if isinstance(t, dict) else None for t in tools]
    if not all(isinstance(f, dict) and isinstance(f.get("name"), str) for f in functions):
        raise Refused("`tools` must be a list of dicts with `name`, `description` and `parameters`")
    return [{"type": "function", "function": function} for function in functions]


def _check_arguments(schema: Json, arguments: Json) -> None:
    """Only the top level: enough that `step` can use them without crashing on a typing slip."""
    for name in schema.get("required", ()):
        if name not in arguments:
            raise BadCall(f"`{name}` is missing")
    properties = schema.get("properties", {})
    for name, value in arguments.items():
        if name not in properties and not schema.get("additionalProperties"):
            raise BadCall(f"there is no argument `{name}`")
        rule = properties.get(name, {})
        if type(value) not in JSON_TYPES.get(str(rule.get("type")), (type(value),)):
            raise BadCall(f"`{name}` must be of type {rule['type']}")
        if value not in rule.get("enum", [value]):
            raise BadCall(f"`{name}` must be one of {as_text(rule['enum'])}")


class _GymEpisode(SteppedEpisode):
    def __init__(self, example: Json, make: Callable[[], Any]) -> None:
        super().__init__(example)
        self._make = make
        self._game: Any = None
        self._run = Generators(self.seed).call

    async def _reset(self) -> str:
        game = self._game = await self._run(self._make)
        observation = await self._reset_game()
        self.system_prompt = getattr(game, "system_prompt", None)
        if not isinstance(self.system_prompt, str | None):
            raise Refused("`system_prompt` must be text")
        self.tools = _tools_of(game)
        self.own_history = getattr(game, "own_history", self.own_history)
        return observation

    def _frame(self, observation: object, info: Mapping[str, Any]) -> str:
        """GEM keeps the board and the next instruction apart from the observation."""
        if self.own_history:
            return as_text(observation)
        text = f"{info.get('prefix') or ''}{as_text(observation)}"
        gap = "\n" if text and not text.endswith("\n") else ""
        return f"{text}{gap}{info['suffix']}" if info.get("suffix") else text

    async def _reset_game(self) -> str:
        reset = self._game.reset
        takes_seed = any(
            parameter.name == "seed" or parameter.kind is parameter.VAR_KEYWORD
            for parameter in inspect.signature(reset).parameters.values()
        )
        result = await (self._run(reset, seed=self.seed) if takes_seed else self._run(reset))
        if isinstance(result, str):
            result = result, {}
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise Refused(f"`reset` must return (observation, info), not {reprlib.repr(result)}")
        # That is GEM's wrapper that joins the observations, and frames them itself.
        self.own_history = _is_from("gem", self._game) and hasattr(self._game, "obs_queue")
        return self._frame(*result)

    def _metrics_in(self, info: Mapping[Any, Any]) -> dict[str, float]:
        known = self.score.metrics
        names = [n for n, v in info.items() if _is_number(v) and METRIC_NAME.fullmatch(str(n))]
        new = [name for name in names if name not in known][: max(0, MAX_METRICS - len(known))]
        return {str(name): float(info[name]) for name in names if name in known or name in new}

    async def _act(self, action: str | Json) -> Step:
        result = await self._run(self._game.step, action)
        if not (isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], Mapping)):
            raise Refused(
                "`step` must return (observation, reward, terminated, truncated, info), "
                f"not {reprlib.repr(result)}"
            )
        observation, reward, terminated, truncated, info = result
        stop: Stop | None = "answered" if terminated else "max_turns" if truncated else None
        if observation is None and not stop:
            raise Refused("`step` gave no observation, and did not end the episode")
        text = self._frame("" if observation is None else observation, {} if stop else info)
        return Step(text, _reward_of(reward), stop, self._metrics_in(info))

    async def _say(self, text: str) -> Step:
        return await self._act(text)

    async def _call(self, tool: Json, arguments: Json) -> Step:
        _check_arguments(tool.get("parameters", {}), arguments)
        return await self._act({"name": tool["name"], "arguments": arguments})

    async def close(self) -> None:
        game, self._game = self._game, None
        if hasattr(game, "close"):
            await self._run(game.close)


class _ArenaEpisode(_GymEpisode):
    """TextArena has calls of its own, and gives the reward only when a finished game is closed."""

    async def _observe(self) -> str:
        from textarena import ObservationType

        _, observation = await self._run(self._game.get_observation)
        self.own_history = isinstance(observation, str)
        if isinstance(observation, str):
            return observation
        # With no wrapper, it gives the messages since the last turn.
        return "\n".join(t for _, t, kind in observation if kind != ObservationType.PLAYER_ACTION)

    async def _reset_game(self) -> str:
        await self._run(self._game.reset, num_players=1, seed=self.seed)
        return await self._observe()

    async def _act(self, action: str | Json) -> Step:
        done, info = await self._run(self._game.step, action=action)
        if not done:
            return Step(await self._observe(), metrics=self._metrics_in(info))
        game, self._game = self._game, None
        rewards, summaries = await self._run(game.close)
        reward = _reward_of((rewards or {}).get(0))
        metrics = self._metrics_in(info | summaries[0])
        return Step(summaries[0].get("reason") or "", reward, "answered", metrics)

    async def close(self) -> None:
        # One whose reset failed has no state to close.
        with contextlib.suppress(AttributeError):
            await super().close()


def _check_is_for_one_player(game: Any) -> None:
    try:
        game.reset(num_players=1, seed=0)
    except (AssertionError, ValueError) as error:
        if "player" not in str(error).lower():
            raise
        objection = f"says: {error}"
    else:
        # Some ignore the number, and the model would play every side.
        if game.state.num_players == 1:
            return
        objection = f"has {game.state.num_players} players"
    raise Refused(
        f"the model plays alone, and this game {objection}; choose a game for one player, or "
        "wrap it in an object whose `step` also moves the others"
    )


class _Gym(SteppedEnvironment):
    def __init__(self, made: Any, make: Callable[[], Any]) -> None:
        super().__init__(
            getattr(made, "num_examples", None), getattr(made, "num_eval_examples", None)
        )
        self.tools = _tools_of(made)
        self._made, self._make = made, make
        self._episode = _ArenaEpisode if _is_from("textarena", made) else _GymEpisode

    def _make_another(self) -> Any:
        game = self._make()
        if game is self._made:
            raise Refused(
                "load_environment returned the same object twice; it must make a new one for each "
                "episode, and may keep shared data in a global"
            )
        return game

    def episode(self, example: Json) -> SteppedEpisode:
        return self._episode(example, self._make_another)

    async def close(self) -> None:
        # It may never have been reset, which its `close` may not expect.
        with contextlib.suppress(Exception):
            await Generators(0).call(self._made.close)


def adapt(made: object, make: Callable[[], Any]) -> Environment:
    """`made` is what `make` returned once. It gives the settings, and plays no episode."""
    if inspect.iscoroutine(made):
        made.close()
        raise Refused("load_environment must not be async; `reset` and `step` may be")
    if isinstance(made, type):
        raise Refused(f"load_environment returned a class; return {made.__name__}() instead")
    if not all(callable(getattr(made, name, None)) for name in ("reset", "step")):
        raise Refused(
            f"load_environment returned {reprlib.repr(made)}; it must return a verifiers "
            "environment, or an object with `reset` and `step`"
        )
    space = getattr(made, "action_space", None)
    if _is_from("gymnasium", space) and type(space).__name__ != "Text" and not _tools_of(made):
        raise Refused(
            f"its actions are {space}, and a model's are text; wrap it in an object whose `step` "
            "reads the action from the reply"
        )
    if _is_from("textarena", made):
        _check_is_for_one_player(made)
    return _Gym(made, make)
