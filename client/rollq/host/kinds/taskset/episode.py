"""One episode of a taskset. verifiers runs it as a task, which waits wherever it needs the policy.

verifiers scores inside that task. A scorer that raises is held there, with its runtime alive, so
that scoring can be tried again.
"""

import asyncio
import copy
import dataclasses
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from verifiers.v1 import agent as agents
from verifiers.v1 import env as envs
from verifiers.v1.clients import EvalClientConfig, ModelContext
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.rollout import Rollout

from ...interface import Ask, End, Episode, HostError, Json, Refused, Reply, Score, Stop
from ..verifiers_guards import reach
from ..verifiers_guards.faults import faults
from . import bounds
from .harness import Harness, Server, root_cause

WIND_UP_SECONDS = 60  # For an Env's own loop to notice that its agents have stopped.
POLICY = ModelContext("policy", EvalClientConfig(base_url="", api_key_var=""))

STOPS: dict[str, Stop] = {
    "max_turns": "max_turns",
    "max_input_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "max_total_tokens": "max_tokens",
}
# verifiers has no stop condition for a full context: its harness just ends.
CONDITIONS = {"max_turns": "max_turns", "max_tokens": "max_total_tokens"}

_current: "ContextVar[TasksetEpisode | None]" = ContextVar("episode", default=None)


def _completion(reply: Reply) -> Json:
    finish = "tool_calls" if reply.message.get("tool_calls") else "stop"
    choice = {"index": 0, "message": reply.message}
    return {
        "id": "rollq",
        "object": "chat.completion",
        "created": 0,
        "model": POLICY.model,
        "choices": [choice | {"finish_reason": "length" if reply.is_cut else finish}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


class TasksetEpisode(Episode):
    def __init__(self, play: Callable[[], Awaitable[Any]]) -> None:
        self._play = play
        self._task: asyncio.Task[Any] | None = None
        self._changed = asyncio.Event()
        self._failures: list[BaseException] = []
        self._ask: Ask | None = None
        self._reply: asyncio.Future[Reply] | None = None
        self._harness: Harness | None = None  # These two are the policy's.
        self._trace: Any = None
        self._is_over = False  # The policy will not be asked again.
        self._scorers_error: BaseException | None = None
        self._rescoring = asyncio.Event()

    async def _until(self, condition: Callable[[], object]) -> None:
        assert self._task
        while not (condition() or self._failures or self._task.done()):
            self._changed.clear()
            await self._changed.wait()

    def _raise_any_failure(self) -> None:
        assert self._task
        if self._failures:
            raise root_cause(self._failures[0])
        if self._task.done():
            self._task.result()

    async def _run(self) -> None:
        _current.set(self)
        faults.set(self._failures)
        try:
            await self._play()
        except SystemExit as error:  # It would end the event loop.
            self.fail(error)
        finally:
            self._changed.set()

    async def _next(self) -> Ask | None:
        await self._until(lambda: self._ask or self._is_over)
        if not self._is_over:
            self._raise_any_failure()
        return self._ask

    async def start(self) -> Ask:
        self._task = asyncio.create_task(self._run())
        if ask := await self._next():
            return ask
        self._raise_any_failure()
        condition = self._trace and self._trace.stop_condition
        raise HostError(f"the episode ended before it asked the policy ({condition or 'no run'})")

    async def step(self, reply: Reply) -> Ask | End:
        self._ask = None
        if self._reply and not self._reply.done():  # The Env may have given up on it.
            self._reply.set_result(reply)
        if ask := await self._next():
            return ask
        nodes = self._trace.nodes
        said = max((at for at, node in enumerate(nodes) if node.sampled), default=len(nodes))
        last_words = [message_to_wire(node.message) for node in nodes[said + 1 :]]
        return End(last_words, STOPS.get(self._trace.stop_condition, "answered"))

    async def interrupt(self, stop: Stop) -> None:
        """Other agents go on, since one of them may be the judge."""
        if self._is_over or not self._harness:
            return
        if not self._trace.stop_condition:
            if stop == "timeout":
                self._trace.record_timeout("agent")
            elif stop in CONDITIONS:
                self._trace.stop(CONDITIONS[stop])
        self._harness.halt()
        try:
            await asyncio.wait_for(self._until(lambda: self._is_over), WIND_UP_SECONDS)
        except TimeoutError:
            self.fail(HostError(f"the Env's `run` went on {WIND_UP_SECONDS} s after its end"))

    async def score(self) -> Score:
        self._rescoring.set()
        await self._until(lambda: self._scorers_error)
        self._raise_any_failure()
        if error := self._scorers_error:
            self._scorers_error = None
            self._rescoring.clear()
            raise error
        trace = self._trace
        rewards = {name: reward.score for name, reward in trace.rewards.items() if reward}
        metrics = {name: value for name, value in trace.metrics.items() if value is not None}
        return Score(trace.reward, rewards | metrics, {"stop_condition": trace.stop_condition})

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    # What follows is called from inside verifiers.

    def fail(self, error: BaseException) -> None:
        self._failures.append(error)
        self._changed.set()

    def seat_policy(self, harness: Harness, trace: Any) -> None:
        if self._harness:
            raise bounds.refuse(
                "the Env runs the policy several times in an episode, and a rollout here is one "
                "run; for plain attempts, use `rollouts_per_example` and put "
                '`env.id = "single-agent"` in `args`'
            )
        self._harness, self._trace = harness, trace

    def end(self) -> None:
        self._ask, self._is_over = None, True
        self._changed.set()

    async def get_response(self, dialect: Any, body: Json, *_: object, **__: object) -> Any:
        self._ask = Ask(body["messages"], body.get("tools"))
        self._reply = asyncio.get_running_loop().create_future()
        self._changed.set()
        completion = _completion(await self._reply)
        response = dialect.parse_response(dialect.validate_response(completion))
        response.raw = completion
        return response

    async def keep_scoring(self, task: Any, trace: Any, runtime: Any) -> None:
        """Returns once scoring has worked. rollq bounds the tries: it closes the episode."""
        while True:
            try:
                await task.score(trace, runtime)
                return
            except Exception as error:
                if not self._is_over:  # It is another agent's, and rollq is not yet scoring.
                    raise
                self._scorers_error = root_cause(error)
            self._changed.set()
            while self._scorers_error or not self._rescoring.is_set():
                self._rescoring.clear()
                await self._rescoring.wait()


class _Rollout(Rollout):  # type: ignore[misc]
    """One run of one agent, which may be the policy or not."""

    server: Server
    task: Any

    def __init__(self, *, harness: Any, ctx: Any, **options: Any) -> None:
        self._episode = episode = _current.get()
        self._is_policy = ctx.client == POLICY.client
        if harness.config.id != "null":
            raise bounds.harness_refusal(harness.config.id)
        if not self._is_policy:
            reach.check(ctx.client.base_url, "an agent")
        elif not episode:
            raise Refused("the Env runs the policy outside an episode")
        else:
            # Its clock would run through queues and outages, and those must not cost a reward.
            options["timeouts"] = dataclasses.replace(options["timeouts"], agent=None)
        harness = Harness(harness.config, self.server, episode if self._is_policy else None)
        super().__init__(harness=harness, ctx=ctx, **options | {"interception": self.server})
        bounds.role.set(self.trace.agent.name)
        if episode and self._is_policy:
            episode.seat_policy(harness, self.trace)

    def fail(self, error: Exception) -> None:
        if self._episode:
            self._episode.fail(error)
        super().fail(error)

    def timeout(self, stage: str) -> None:
        """verifiers would count what is left unscored as zero."""
        if self._episode:
            name = self.trace.agent.name
            self._episode.fail(HostError(f"the agent `{name}` ran out of its time for `{stage}`"))
        super().timeout(stage)

    async def close(self) -> Any:
        if (episode := self._episode) and not self.closed:
            task, self.task = self.task, copy.copy(self.task)
            self.task.finalize = task.finalize
            self.task.score = lambda trace, runtime: episode.keep_scoring(task, trace, runtime)
            if self._is_policy and not episode._failures:
                episode.end()
        return await super().close()


def install(server: Server) -> None:
    record = envs._as_error

    def keep_and_record(error: Exception) -> Any:
        """verifiers keeps only the text of what an Env raises."""
        if episode := _current.get():
            episode.fail(error)
        return record(error)

    _Rollout.server = server
    agents.Rollout, envs._as_error = _Rollout, keep_and_record
    # rollq reports these failures itself: without secrets, and not once for each rollout.
    logging.getLogger("verifiers.v1.interception.server").setLevel(logging.ERROR)
    logging.getLogger("verifiers.v1.rollout").addFilter(lambda line: line.levelno < logging.ERROR)
