"""What Gymnasium-style objects and OpenEnv servers share: an example is a seed, each reply or tool
call is a step, and the reward is the sum over the steps."""

import json
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..interface import Ask, End, Environment, Episode, Json, Refused, Reply, Score, Split, Stop
from ..values import plain

DEFAULT_EXAMPLES = 1000
MAX_EXAMPLES = 10**8
FIRST_EVAL_SEED = 10**9  # Past every training seed, and within NumPy's 32 bits.


class BadCall(Exception):
    """A mistake of the model's. It is told so, and no step is taken."""


@dataclass
class Step:
    observation: str
    reward: float = 0
    stop: Stop | None = None  # Set if the environment ends the episode.
    metrics: dict[str, float] = field(default_factory=dict)


def as_text(observation: object) -> str:
    value = plain(observation)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


class SteppedEpisode(Episode):
    """`_reset` may set the first three attributes."""

    system_prompt: str | None = None
    tools: Sequence[Json] = ()
    own_history = False  # Each observation is a whole prompt.

    def __init__(self, example: Json) -> None:
        seed = example["info"].get("seed")
        if type(seed) is not int or not 0 <= seed < 2**32:
            raise Refused('an example needs its seed, as in "info": {"seed": 0}')
        self.seed = seed
        self.score = Score(0, {"steps": 0, "terminated": 0})
        self._messages: list[Json] = []

    @abstractmethod
    async def _reset(self) -> str: ...

    @abstractmethod
    async def _say(self, text: str) -> Step | None:
        """Plays a reply that calls no tool. None ends the episode without a step."""

    @abstractmethod
    async def _call(self, tool: Json, arguments: Json) -> Step:
        """`tool` is the `function` of one of `tools`. May raise BadCall."""

    async def interrupt(self, stop: Stop) -> None:
        """Also comes as soon as a step has ended the episode."""

    def _open_with(self, observation: str) -> Ask:
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        self._messages = [*system, {"role": "user", "content": observation}]
        return Ask(self._messages, self.tools)

    async def start(self) -> Ask:
        return self._open_with(await self._reset())

    def _count(self, step: Step) -> Step:
        metrics = self.score.metrics
        self.score.reward += step.reward
        own = {"steps": metrics["steps"] + 1, "terminated": step.stop == "answered"}
        metrics.update(step.metrics | own)
        return step

    async def _answer(self, call: Json) -> Step:
        tools = {tool["function"]["name"]: tool["function"] for tool in self.tools}
        try:
            if call["name"] not in tools:
                raise BadCall(f"there is no such tool; the tools are {', '.join(tools)}")
            try:
                arguments = json.loads(call["arguments"] or "{}", parse_constant=_refuse_constant)
            except (ValueError, RecursionError):
                arguments = None
            if not isinstance(arguments, dict):
                raise BadCall("the arguments must be a JSON object")
            return self._count(await self._call(tools[call["name"]], plain(arguments)))
        except BadCall as mistake:
            return Step(f"Error: {mistake}")

    async def _play(self, message: Json) -> tuple[list[Json], Stop | None]:
        if not (self.tools and message.get("tool_calls")):
            step = await self._say(message.get("content") or "")
            if not step:
                return [], "answered"
            self._count(step)
            is_mute = step.stop and not step.observation
            return [] if is_mute else [{"role": "user", "content": step.observation}], step.stop
        results = []
        for call in message["tool_calls"]:
            step = await self._answer(call["function"])
            results.append(
                {"role": "tool", "tool_call_id": call["id"], "content": step.observation}
            )
            if step.stop:
                return results, step.stop
        return results, None

    async def step(self, reply: Reply) -> Ask | End:
        # A cut reply is played too, so that its transcript replays to the same reward.
        news, stop = await self._play(reply.message)
        if not stop and (reply.is_cut or reply.is_last):
            stop = "max_tokens" if reply.is_cut else "max_turns"
        if stop:
            await self.interrupt(stop)
            return End(news, stop)
        if self.own_history and news[0]["role"] == "user":
            return self._open_with(news[0]["content"])
        self._messages = [*self._messages, reply.message, *news]
        return Ask(self._messages, self.tools)


def _seeds(first: int, name: str, count: object) -> range:
    if type(count) is not int or not 0 < count <= MAX_EXAMPLES:
        raise Refused(f"`{name}` must be a whole number from 1 to {MAX_EXAMPLES:,}, not {count!r}")
    return range(first, first + count)


class SteppedEnvironment(Environment):
    """A count of None takes the default."""

    def __init__(self, num_examples: object, num_eval_examples: object) -> None:
        count = DEFAULT_EXAMPLES if num_examples is None else num_examples
        self._train = self._eval = _seeds(0, "num_examples", count)
        if num_eval_examples is not None:
            self._eval = _seeds(FIRST_EVAL_SEED, "num_eval_examples", num_eval_examples)

    def examples(self, split: Split) -> Iterator[Json]:
        for seed in self._train if split == "train" else self._eval:
            yield {"prompt": [], "answer": "", "info": {"seed": seed}}

    async def score(self, episodes: Sequence[Any]) -> list[Score]:
        return [episode.score for episode in episodes]
