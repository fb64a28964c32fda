"""A taskset and its Env: the tasks as examples, and what all episodes share."""

import asyncio
import contextlib
import contextvars
import itertools
import json
import random
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy
import verifiers.v1 as vf
from verifiers.v1 import env as envs

from ...interface import Environment, Episode, HostError, Json, Refused, Score, Split
from ...seeding import same_each_time
from ...values import plain
from ..verifiers_guards import reach
from ..verifiers_guards.outages import Judges
from . import bounds, tools
from . import config as configs
from . import episode as episodes
from . import harness as harnesses

ENDLESS_TASKS = 10_000
BATCH_TASKS = 32
RELOAD = "_reload"  # In `info`: the task is more than its data, so the taskset must make it.

_DEFAULTS = vf.TaskData().model_dump(mode="json")


def _fields(task: Any) -> Json:
    data = task.data.model_dump(mode="json", by_alias=True, round_trip=True)
    fields = type(task.data).model_fields
    return {
        key: value
        for key, value in data.items()
        if key not in _DEFAULTS or value != _DEFAULTS[key] or _is_overridden(fields[key], key)
    }


def _is_overridden(field: Any, key: str) -> bool:
    base = vf.TaskData.model_fields[key]
    return bool((field.default, field.default_factory) != (base.default, base.default_factory))


def _draw(taskset: Any) -> Iterator[Any]:
    """The same tasks each time, though `load` is lazy and episodes use the generators too."""
    with same_each_time():
        tasks = iter(taskset)
        states = random.getstate(), numpy.random.get_state()
    while True:
        with same_each_time():
            random.setstate(states[0])
            numpy.random.set_state(states[1])
            batch = list(itertools.islice(tasks, BATCH_TASKS))
            states = random.getstate(), numpy.random.get_state()
        if not batch:
            return
        yield from batch


class TasksetEnvironment(Environment):
    def __init__(self, module: ModuleType, args: Json) -> None:
        reach.guard_clients()
        self._judges = Judges()
        self._settings = settings = configs.read(module, args)
        self._server = server = harnesses.Server()
        server.listens = settings.tool_processes or not all(
            isinstance(agent.runtime, bounds.NoRuntimeConfig) for agent in settings.roles.values()
        )
        bounds.install()
        harnesses.install()
        episodes.install(server)
        tools.install(server.state_sessions, settings.tool_processes)
        envs.make_interception = self._give_server

        self._env = vf.load_environment(settings.config)
        self._task_type = self._env.taskset.task_type()
        agents = self._env._episode_agents(episodes.POLICY, [], None, None)
        asyncio.run(self._env.setup(agents))
        self._role = configs.find_policy(settings, agents)
        self._tasks = self._select()
        self.notices = settings.notices
        self._serving: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[None] | None = None
        self._loaded: asyncio.Task[dict[int, Any]] | None = None

    def _give_server(self, config: object, **options: Any) -> harnesses.Server:
        """Never one with a tunnel."""
        self._server.state_service_secrets = frozenset(options["state_service_secrets"])
        return self._server

    def _select(self) -> Any:
        try:
            tasks = self._env.taskset.select(self._settings.select)
        except ValueError as error:
            raise Refused(f"`select` in `args`: {error}") from error
        if tasks.bounded:
            return tasks
        self._settings.notices.append(
            f"the taskset is endless, so its first {ENDLESS_TASKS:,} tasks are used; "
            "set another number with `select.limit` in `args`"
        )
        return tasks.take(ENDLESS_TASKS)

    def _build(self, text: str) -> Any:
        """As verifiers' own server does, so that a worker need not load the data set."""
        data = self._task_type.data_type().model_validate_json(text)
        return self._task_type(data, self._settings.config.taskset.task)

    def _is_rebuilt(self, task: Any, text: str) -> bool:
        try:
            built = self._build(text)
            # A task that was given no configuration gets the user's, as on that server.
            if task.config is not built.config and task.config == task.config_type()():
                built.config = task.config
            return type(built) is type(task) and bool(vars(built) == vars(task))
        except Exception:
            return False

    def _example(self, task: Any) -> Json:
        configs.check_task(task)
        fields = _fields(task)
        text, info, answer = json.dumps(fields), plain(fields), fields.get("answer")
        data = task.data
        example = {
            "prompt": harnesses.opening(data.system_prompt, data.prompt) if data.prompt else [],
            "answer": str(answer) if isinstance(answer, str | int | float) else "",
            "info": info,
        }
        if not self._is_rebuilt(task, text):
            info[RELOAD] = True
        return example if RELOAD in info or info == fields else example | {"row": text}

    def examples(self, split: Split) -> Iterator[Json]:
        """A taskset has no splits."""
        for at, task in enumerate(_draw(self._tasks)):
            if not at:
                configs.check_scorers(task, self._role, self._settings.roles[self._role].runtime)
            yield self._example(task)

    async def _reload(self, info: Json) -> Any:
        if not self._loaded:
            load = asyncio.to_thread(lambda: {task.data.idx: task for task in _draw(self._tasks)})
            self._loaded = asyncio.create_task(load)
        try:
            task = (await asyncio.shield(self._loaded)).get(info["idx"])
        except Exception:
            self._loaded = None
            raise
        if not task or plain(_fields(task)) | {RELOAD: True} != info:
            raise HostError(f"task {info['idx']} is another each time that the taskset is loaded")
        return task

    async def _serve(self, ready: "asyncio.Future[None]") -> None:
        """A task of its own, since what `serving` enters must be left by the same one."""
        try:
            async with self._env.serving():
                ready.set_result(None)
                await asyncio.Future()
        except Exception as error:
            if ready.done():
                raise
            self._ready = None
            ready.set_exception(error)

    async def _play(self, example: Json) -> None:
        info = example["info"]
        if "idx" not in info:
            raise Refused("a taskset's example needs its `info`, as `rollq env show` prints it")
        if RELOAD in info:
            task = await self._reload(info)
        else:
            task = self._build(example.get("row") or json.dumps(info))
        await asyncio.shield(self._ready or self._start_serving())
        await self._env.run_episode(task, episodes.POLICY)

    def _start_serving(self) -> "asyncio.Future[None]":
        ready = self._ready = asyncio.get_running_loop().create_future()
        # It belongs to no episode, and must inherit nothing from this one.
        self._serving = contextvars.Context().run(asyncio.create_task, self._serve(ready))
        return ready

    def episode(self, example: Json) -> Episode:
        return episodes.TasksetEpisode(lambda: self._play(example))

    async def score(self, episodes: Sequence[Any]) -> list[Score]:
        with self._judges.watching():
            return [await episode.score() for episode in episodes]

    async def check(self) -> None:
        await self._judges.check()

    async def close(self) -> None:
        if self._serving:
            self._serving.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._serving
