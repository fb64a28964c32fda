"""The host's methods for an environment: they keep its episodes, and say what each step added."""

import asyncio
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .errors import without_secrets
from .interface import (
    Ask,
    End,
    Environment,
    Episode,
    Json,
    Lost,
    Refused,
    Reply,
    Score,
    Split,
    Stop,
)
from .values import plain, text_message

PAGE_EXAMPLES = 256


@dataclass
class _Open:
    episode: Episode
    seen: list[Json] = field(default_factory=list)  # What the model has seen and said.
    tools: Sequence[Json] | None = None
    has_ended: bool = False
    task: "asyncio.Task[object] | None" = None  # Its call that is under way.


def _essence(message: Json) -> object:
    """Frameworks echo a reply with fields added, dropped or null."""
    calls = [(c.get("id"), c.get("function")) for c in message.get("tool_calls") or ()]
    texts = (message.get(k) or "" for k in ("role", "content", "reasoning_content", "tool_call_id"))
    return *texts, calls


def _is_text(message: Json) -> bool:
    return (
        isinstance(message.get("content"), str)
        and message.keys() <= {"role", "content", "tool_call_id"}
        and message.get("role") in ("tool", "user", "system")
    )


def _news(seen: Sequence[Json], now: Sequence[Json]) -> Json:
    extends = len(now) >= len(seen) and all(
        a is b or _essence(a) == _essence(b) for a, b in zip(seen, now, strict=False)
    )
    replies = [at for at, message in enumerate(now) if message.get("role") == "assistant"]
    added = now[len(seen) if extends else replies[-1] + 1 if replies else -1 :]
    news: Json = {"messages": [text_message(message) for message in added]}
    if not extends or not all(map(_is_text, added)):
        only_adds = extends and not any(at >= len(seen) for at in replies)
        news |= {"history": list(now), "only_adds": only_adds}
    return news


async def _cancel(task: "asyncio.Task[object] | None") -> None:
    if task and task is not asyncio.current_task() and task.cancel():
        await asyncio.wait([task])


def _encode_score(score: Score) -> Json:
    for name, value in [("reward", score.reward), *score.metrics.items()]:
        if not math.isfinite(value):
            raise ValueError(f"`{name}` is {value}, which is not a finite number")
    metrics = {name: float(value) for name, value in score.metrics.items()}
    notes = {name: without_secrets(str(text)) for name, text in score.notes.items()}
    return {"reward": float(score.reward), "metrics": metrics, "notes": notes}


class Episodes:
    """Each name in METHODS is a method of the protocol."""

    METHODS = ("examples", "start", "step", "score", "close", "replay", "check")

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._open: dict[object, _Open] = {}
        self._pages: Iterator[Json] | None = None
        self._closing: set[asyncio.Task[None]] = set()

    def describe(self) -> Json:
        env = self._env
        return {
            "scores_groups": env.scores_groups,
            "may_crash": env.may_crash,
            "timeout_seconds": env.timeout_seconds,
            "tools": env.tools,
            "notices": env.notices,
        }

    async def examples(self, split: Split, first: bool, limit: int = PAGE_EXAMPLES) -> list[Json]:
        if first:
            self._pages = iter(self._env.examples(split))
        if self._pages is None:  # An empty page would pass for the end of the data.
            raise Lost("it was restarted while it listed the examples; try again")
        return [plain(row) for row in itertools.islice(self._pages, min(limit, PAGE_EXAMPLES))]

    def _enter(self, episode: object) -> _Open:
        if episode not in self._open:
            raise Lost("its host was restarted")
        entry = self._open[episode]
        entry.task = asyncio.current_task()
        return entry

    async def start(self, episode: object, example: Json) -> Json:
        await self.close(episode)  # A start that was Unavailable is made again.
        self._open[episode] = _Open(self._env.episode(example))
        entry = self._enter(episode)
        ask = await entry.episode.start()
        if not ask.messages:
            raise Refused("the environment gave the model no message to answer")
        entry.seen, entry.tools = list(ask.messages), ask.tools or None
        opening = {} if entry.seen == example.get("prompt") else {"prompt": entry.seen[:]}
        return opening | {"tools": entry.tools}

    async def step(self, episode: object, message: Json, **facts: int) -> Json:
        entry = self._enter(episode)
        entry.seen.append(message)
        reply = Reply(
            dict(message),
            bool(facts.get("is_cut")),
            bool(facts.get("is_last")),
            facts.get("input_tokens", 0),
            facts.get("output_tokens", 0),
        )
        outcome: Ask | End = await entry.episode.step(reply)
        if isinstance(outcome, End):
            entry.has_ended = True
            return {"messages": [text_message(m) for m in outcome.messages], "stop": outcome.stop}
        news = _news(entry.seen, outcome.messages)
        if (outcome.tools or None) != entry.tools:
            news["tools"] = entry.tools = outcome.tools or None
            news |= {"history": list(outcome.messages), "only_adds": False}
        entry.seen = list(outcome.messages)
        return news

    async def score(self, episodes: Sequence[object], stops: Sequence[Stop]) -> list[Json]:
        for episode in episodes:
            if episode in self._open:
                await _cancel(self._open[episode].task)  # A step that ran out of time.
        entries = [self._enter(episode) for episode in episodes]
        for entry, stop in zip(entries, stops, strict=True):
            if not entry.has_ended:
                await entry.episode.interrupt(stop)
                entry.has_ended = True
        scores = await self._env.score([entry.episode for entry in entries])
        return [_encode_score(score) for score in scores]

    async def replay(
        self, episode: object, example: Json, replies: Sequence[Json], stop: Stop, **tokens: int
    ) -> list[Json]:
        """Only the totals of tokens were saved, so the last reply is said to have had them all."""
        last = {name: max(count, 0) for name, count in tokens.items()}
        last["is_cut"] = stop == "max_tokens"
        try:
            await self.start(episode, example)
            for number, message in enumerate(replies, 1):
                if not self._open[episode].has_ended:
                    await self.step(episode, message, **(last if number == len(replies) else {}))
            return await self.score([episode], ["max_turns" if stop == "answered" else stop])
        finally:
            await self.close(episode)

    async def close(self, episode: object) -> None:
        entry = self._open.pop(episode, None)
        if not entry:
            return
        running = entry.task if entry.task is not asyncio.current_task() else None
        closing = asyncio.create_task(self._close(entry.episode, running))
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        await asyncio.shield(closing)

    @staticmethod
    async def _close(episode: Episode, running: "asyncio.Task[object] | None") -> None:
        await _cancel(running)
        await episode.close()

    async def check(self) -> None:
        await self._env.check()

    async def shut_down(self) -> None:
        closes = [self.close(episode) for episode in list(self._open)]
        await asyncio.gather(*closes, *self._closing, return_exceptions=True)
        await self._env.close()
