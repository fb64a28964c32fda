"""One `env.rollout`, as a task whose model client waits for rollq."""

import asyncio
import copy
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from typing import Any, NoReturn

import httpx
import openai
import verifiers as vf
from verifiers.envs import environment, multiturn_env
from verifiers.utils.message_utils import normalize_messages

from ...interface import Ask, End, Episode, Json, Refused, Reply, Stop
from ..verifiers_guards.faults import blame, causes, faults
from ..verifiers_guards.outages import outage_in
from .scoring import Results, call_with

MODEL = "policy"
CLEANUP_SECONDS = 60

# verifiers' stop conditions for what rollq also has a name.
CONDITIONS: dict[Stop, str] = {
    "max_turns": "max_turns_reached",
    "max_tokens": "max_total_completion_tokens_reached",
    "context": "prompt_too_long",
    "timeout": "timeout_reached",
}
STOPS = {condition: stop for stop, condition in CONDITIONS.items()}

MODELS_DOING = (vf.InvalidModelResponseError, vf.OverlongPromptError, vf.ToolError)
OUTAGES = (vf.InfraError, ConnectionError, httpx.TransportError, openai.APIError)

_NO_REPLY = object()
_current: ContextVar["Rollout"] = ContextVar("rollout")


def _fault_in(error: Any) -> BaseException | None:
    """Of what verifiers left in state["error"]."""
    if error is None:
        return None
    if not isinstance(error, BaseException):
        return RuntimeError(error)
    outage = next((e for e in causes(error) if isinstance(e, OUTAGES)), None)
    if outage is None and isinstance(error, MODELS_DOING):
        return None
    # A wrapper often says nothing, and its cause does.
    return next((e for e in causes(outage or error) if str(e)), error)


def tool_to_json(tool: Any) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    strict = {} if tool.strict is None else {"strict": tool.strict}
    return {"type": "function", "function": function | strict}


def _without_nulls(messages: Iterable[Json]) -> list[Json]:
    return [{k: v for k, v in m.items() if v is not None or k == "content"} for m in messages]


def _response(reply: Reply) -> Any:
    message = reply.message
    content, reasoning = message.get("content") or None, message.get("reasoning_content") or None
    calls = [{"id": call["id"], **call["function"]} for call in message.get("tool_calls") or ()]
    if not (content or reasoning or calls):
        raise vf.EmptyModelResponseError("The model's reply is empty")
    return vf.Response(
        id="",
        created=int(time.time()),
        model=MODEL,
        usage={
            "prompt_tokens": reply.input_tokens,
            "reasoning_tokens": 0,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
        message={
            "content": content,
            "reasoning_content": reasoning,
            "tool_calls": calls or None,
            "finish_reason": "length" if reply.is_cut else "tool_calls" if calls else "stop",
            "is_truncated": reply.is_cut,
        },
    )


def _refuse(what: str) -> NoReturn:
    raise blame(
        Refused(
            f"the environment {what}, which rollq cannot serve; "
            "give that call a client of its own, such as JudgeRubric's judge_client"
        )
    )


class _Client(vf.OpenAIChatCompletionsClient):  # type: ignore[misc]
    def __init__(self, rollout: "Rollout") -> None:
        self._rollout, self._config = rollout, None

    def __deepcopy__(self, memo: object) -> "_Client":
        return self

    @property
    def client(self) -> NoReturn:
        _refuse('uses the connection inside state["client"]')

    chat = client

    async def get_response(
        self, prompt: Any, model: str, sampling_args: Any, tools: Any = None, **options: Any
    ) -> Any:
        if model != MODEL:
            _refuse(f'asks state["client"] for another model, `{model}`')
        messages, _ = await self.to_native_prompt(prompt)
        ask = Ask(_without_nulls(messages), [tool_to_json(tool) for tool in tools or ()])
        return await self._rollout.ask(ask, options.get("state"))

    async def close(self) -> None:
        return


class Rollout(Episode):
    def __init__(self, env: Any, row: Json, sampling_args: Json) -> None:
        self.env = env
        self.state: Any = None
        self.results: Results = {}
        self.is_last = False
        self.is_ending = False  # It may ask no more, and is not to be cancelled again.
        self._is_cancelled = False
        self._step_before_reply: Any = _NO_REPLY
        self._faults: list[BaseException] = []
        self._loop = asyncio.get_running_loop()
        self._reply: asyncio.Future[Reply] | None = None
        self._news: asyncio.Future[Ask | None] = self._loop.create_future()
        self._task = self._loop.create_task(self._run(row, copy.deepcopy(sampling_args)))

    async def _run(self, row: Json, sampling_args: Json) -> None:
        _current.set(self)
        faults.set(self._faults)
        try:
            self.state = await self.env.rollout(row, _Client(self), MODEL, sampling_args)
            if not (self.state.get("timed_out") or self.state.get("error")):
                self._check_reply_was_kept()
        except BaseException as error:  # SystemExit would otherwise end the event loop.
            if not (self._is_cancelled and isinstance(error, asyncio.CancelledError)):
                self._faults.append(error)
        finally:
            self.is_ending = True
            self._tell(None)

    def _tell(self, news: Ask | None) -> None:
        if not self._news.done():
            self._news.set_result(news)

    async def ask(self, ask: Ask, state: Any) -> Any:
        if self.is_ending:
            _refuse('calls state["client"] after the rollout, as in a reward or a cleanup')
        if self._reply and not self._reply.done():
            _refuse("asks the model twice at once in one rollout")
        self._check_reply_was_kept()
        self.state = self.state if state is None else state
        self._reply = self._loop.create_future()
        self._tell(ask)
        response = _response(await self._reply)
        if isinstance(self.env, vf.MultiTurnEnv):
            self._step_before_reply = self._last_step()
        return response

    def _last_step(self) -> Any:
        steps = (self.state or {}).get("trajectory")
        return steps[-1] if steps else None

    def _check_reply_was_kept(self) -> None:
        """verifiers trains only on the steps of the trajectory, and rollq on every reply."""
        if self._last_step() is self._step_before_reply:
            _refuse("asks the model for a reply that it leaves out of its trajectory")

    def _raise_fault(self) -> None:
        if self._faults:
            raise self._faults[0]
        if self._task.done() and (fault := _fault_in((self.state or {}).get("error"))):
            raise fault

    async def _next(self) -> Ask | None:
        ask = await self._news
        self._raise_fault()
        return ask

    async def start(self) -> Ask:
        ask = await self._next()
        if ask is None:
            why = self.state.get("error") or self.state.get("stop_condition")
            raise vf.Error(f"the rollout ended before it asked the model anything: {why!r}")
        return ask

    def _answer(self) -> "asyncio.Future[Reply] | None":
        """Gives the future that the rollout waits on, unless it has given up on that."""
        self._news = self._loop.create_future()
        if self._task.done():
            self._tell(None)
        return self._reply if self._reply and not self._reply.done() else None

    async def step(self, reply: Reply) -> Ask | End:
        self.is_last = reply.is_last
        if waiting := self._answer():
            waiting.set_result(reply)
        if ask := await self._next():
            return ask
        last_words = normalize_messages(self.state.get("final_env_response") or ())
        messages, _ = await _Client(self).to_native_prompt(last_words)
        stop = STOPS.get(self.state.get("stop_condition"), "answered")
        # A single-turn environment always stops in this way.
        is_single = stop == "max_turns" and getattr(self.env, "max_turns", None) == 1
        return End(messages, "answered" if is_single else stop)

    async def interrupt(self, stop: Stop) -> None:
        if stop == "context" and (waiting := self._answer()):
            waiting.set_exception(vf.OverlongPromptError("The model's context is full"))
            await self._news
        if not self.is_ending and self.state is not None:
            self.state["is_completed"] = True
            self.state["stop_condition"] = CONDITIONS.get(stop, stop)
            is_cut = any(step.get("is_truncated") for step in self.state.get("trajectory") or ())
            if is_cut or stop == "context":
                self.state["is_truncated"] = True
            if stop == "timeout":
                self.state["timed_out"] = True
        await self._end()
        self._raise_fault()
        if self.state is None:
            raise vf.Error(f"rollq stopped the rollout ({stop}) before it had a state to score")

    async def _end(self) -> None:
        """verifiers runs the cleanup handlers of a cancelled rollout."""
        if not self.is_ending:
            self.is_ending = self._is_cancelled = True
            self._task.cancel()
        if not self._task.done():
            await asyncio.wait([self._task], timeout=CLEANUP_SECONDS)
        if self._task.cancel():
            raise TimeoutError(f"the rollout's cleanup took over {CLEANUP_SECONDS} s")

    async def close(self) -> None:
        try:
            await self._end()
        finally:
            state, self.state = self.state, None
            if state is not None:
                await self.env.rubric.cleanup(state)


async def max_turns_reached(state: Any) -> bool:
    """rollq's limit acts as the environment's own: the last reply gets no response."""
    rollout = _current.get(None)
    return bool(rollout and rollout.is_last and state is rollout.state)


def _watch_cleanup(cleanup: Callable[..., Awaitable[None]]) -> Callable[..., Awaitable[None]]:
    def watched(state: Any, *args: Any, **options: Any) -> Awaitable[None]:
        rollout = _current.get(None)
        if rollout and rollout.env.cleanup is watched:
            rollout.state, rollout.is_ending = state, True
        return cleanup(state, *args, **options)

    return watched


def _blame_timeout(state: Any) -> None:
    """verifiers takes any TimeoutError, such as a socket's, for the rollout's own timeout."""
    blame(sys.exc_info()[1] or TimeoutError("the environment marked its rollout as timed out"))


def _watch_tools(call_tool: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """verifiers hands the model any error of a tool's, and scores what it makes of that."""

    async def watched(*args: Any, **options: Any) -> Any:
        try:
            return await call_tool(*args, **options)
        except Exception as error:
            if isinstance(error, vf.InfraError) or outage_in(error):
                blame(error)
            raise

    return watched


async def _no_tokens(response: Any, max_seq_len: int | None = None) -> None:
    """Tokens stay in the worker. verifiers would go to a thread to find that there are none."""
    return


def install(envs: Iterable[Any]) -> None:
    multiturn_env.parse_response_tokens = _no_tokens
    environment.maybe_call_with_named_args = lambda func, **objects: call_with(func, objects)
    for env in envs:
        # Such an error is reported by rollq, or is the model's doing and in the rollout's notes.
        env.logger.addFilter(lambda record: not str(record.msg).startswith("Aborted rollout"))
        env.cleanup = _watch_cleanup(env.cleanup)
        env._stop_conditions.append(max_turns_reached)
        if isinstance(env, vf.MultiTurnEnv):
            # Its clock would run through queues and outages, and those must not cost a reward.
            env.timeout_seconds, env.mark_timed_out = None, _blame_timeout
        if isinstance(env, vf.ToolEnv):
            env.call_tool = _watch_tools(env.call_tool)
