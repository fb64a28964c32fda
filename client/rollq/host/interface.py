"""What each kind of Python environment gives the host.

An adapter deals in whole conversations. episodes.py turns them into the protocol's differences."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Split = Literal["train", "eval"]
Stop = Literal["answered", "max_turns", "max_tokens", "context", "timeout"]


class HostError(Exception):
    """Its message reaches the user as it is. Any other exception comes with its traceback."""

    code = 500


class Refused(HostError):
    """This cannot be hosted, or something is missing. The message gives the remedy."""

    code = 422


class Lost(HostError):
    """An episode's state is gone, through no fault of its example. Its group starts again."""

    code = 410


class Unavailable(HostError):
    """Something that the environment needs is away, and the same call can be made again."""

    code = 503


@dataclass
class Reply:
    """`message` is an assistant message in OpenAI's form."""

    message: Json
    is_cut: bool = False  # It reached the token limit.
    is_last: bool = False  # rollq's own limits allow no further reply.
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class Ask:
    """The model's next request: the whole conversation, in OpenAI's form.

    The host keeps the messages to compare the next with, so they must not change afterwards."""

    messages: Sequence[Json]
    tools: Sequence[Json] | None = None


@dataclass
class End:
    """`messages` are the environment's last words, which are recorded and never sent."""

    messages: Sequence[Json] = ()
    stop: Stop = "answered"


@dataclass
class Score:
    reward: float
    metrics: dict[str, float] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # `stop_condition` is verifiers' own.


class Episode(ABC):
    """One rollout. Its calls never overlap, but `close` may follow one that was cancelled."""

    @abstractmethod
    async def start(self) -> Ask: ...

    @abstractmethod
    async def step(self, reply: Reply) -> Ask | End: ...

    @abstractmethod
    async def interrupt(self, stop: Stop) -> None:
        """rollq will not answer the last Ask. The episode is scored as it stands."""

    @abstractmethod
    async def close(self) -> None:
        """Always comes, after scoring if there is any."""


class Environment(ABC):
    """It is made on the main thread before the event loop runs, and then used on that loop."""

    scores_groups = False  # Whether a score depends on the rollout's siblings.
    may_crash = True  # Whether it runs code that could be what killed a host.
    timeout_seconds: float | None = None  # For one call, in place of rollq's hour.
    tools: Sequence[Json] | None = None  # For `env check` to show. Each Ask has its own.
    notices: Sequence[str] = ()  # What the user should know, such as a setting with no effect.

    @abstractmethod
    def examples(self, split: Split) -> Iterable[Json]:
        """Always the same, in the same order, and finite.

        Each has `prompt` (messages; empty if only `start` knows them), `answer` (text) and `info`.
        It may also have `row`: any text, which comes back unchanged and is not recorded."""

    @abstractmethod
    def episode(self, example: Json) -> Episode: ...

    @abstractmethod
    async def score(self, episodes: Sequence[Any]) -> list[Score]:
        """Scores a group, whose episodes have all ended. After an exception it is called again."""

    async def check(self) -> None:
        """Raises Unavailable while something that it needs is away."""
        return

    async def close(self) -> None:
        """The host is about to exit, and every episode has been closed."""
        return
