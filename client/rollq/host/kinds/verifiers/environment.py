"""An environment, run by verifiers' own rollout loop and rubrics."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

import verifiers as vf

from ...interface import Environment, Json, Refused, Score, Split
from ...values import plain
from ..verifiers_guards import outages, reach
from . import check_classes, math_rubric, rollout, rows, scoring

MAX_TURNS = 1000  # rollq's own limit.


def _family(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, vf.EnvGroup):
        for child in env.envs:
            yield from _family(child)


def _overrides(thing: Any, name: str) -> bool:
    return not getattr(thing, name).__module__.startswith("verifiers.")


def _notices(env: Any) -> Iterator[str]:
    sampling = env.sampling_args | (env.sampling_args.get("extra_body") or {})
    if names := [k for k, v in sampling.items() if k not in ("n", "extra_body") and v is not None]:
        yield (
            f"its own sampling_args ({', '.join(names)}) are not applied; "
            "give them under [sampling] in the run file, or as flags of `rollq eval`"
        )
    if env.message_type != "chat":
        yield "its prompts are sent as chat messages, although its message_type is `completion`"
    if env.max_seq_len:
        yield "its max_seq_len is not applied; set max_total_tokens under [[env]]"
    if (getattr(env, "max_turns", None) or 0) > MAX_TURNS:
        yield f"its max_turns is {env.max_turns}, but a rollout ends after {MAX_TURNS} turns"
    if getattr(env, "timeout_seconds", None):
        yield "its timeout_seconds is not applied; set timeout under [[env]]"
    if not env.score_rollouts:
        yield "its score_rollouts=False is not applied: every rollout is scored"
    for name in ("generate", "run_group", "run_rollout", "_run_group_states"):
        if _overrides(env, name):
            yield f"its own {name} is never called; rollq calls rollout and the rubric"
    for rubric in scoring.rubrics_in(env.rubric):
        if _overrides(rubric, "score_rollout") and not _overrides(rubric, "score_group"):
            yield (
                f"{type(rubric).__name__}.score_rollout is never called; "
                "as vf-eval does, rollq calls score_group"
            )


def _scores_groups(env: Any) -> bool:
    return any(
        rubric.has_group_rewards or _overrides(rubric, "score_group")
        for rubric in scoring.rubrics_in(env.rubric)
    )


def _check_services(envs: Sequence[Any], rubrics: Sequence[Any]) -> None:
    check_classes([*envs, *rubrics])
    for rubric in rubrics:
        if isinstance(rubric, vf.JudgeRubric) and rubric.judge_model:
            reach.check(getattr(rubric.judge_client, "base_url", "//localhost"), "its judge")
    reach.guard_clients()


def _quiet_judges(rubrics: Sequence[Any]) -> None:
    """verifiers would log an outage for every rollout, and rollq says it once."""
    for logger in {rubric.logger for rubric in rubrics}:
        logger.addFilter(lambda record: "when calling judge model" not in str(record.msg))


class Verifiers(Environment):
    def __init__(self, env: Any) -> None:
        self._env = env
        self._family = list({id(member): member for member in _family(env)}.values())
        rubrics = [rubric for e in self._family for rubric in scoring.rubrics_in(e.rubric)]
        _check_services(self._family, rubrics)
        self.notices = list(dict.fromkeys(n for e in self._family for n in _notices(e)))
        scoring.install()
        math_rubric.watch(rubrics)
        rollout.install(self._family)
        _quiet_judges(rubrics)
        self._judges = outages.Judges()
        self._has_threads = False
        self.scores_groups = any(map(_scores_groups, self._family))
        tools = {t.name: t for e in self._family for t in e.tool_defs or ()}
        self.tools = [plain(rollout.tool_to_json(tool)) for tool in tools.values()]

    def examples(self, split: Split) -> Iterable[Json]:
        return rows.examples(self._env, split)

    def episode(self, example: Json) -> rollout.Rollout:
        if not self._has_threads:
            # As verifiers' server does. Python's own pool is too small for tools that wait.
            self._env.set_concurrency(self._env.max_workers)
            self._has_threads = True
        env, row = self._env, rows.row_of(self._env, example)
        while isinstance(env, vf.EnvGroup):
            name, row, _ = env._route_child_input(row)
            env = env.get_env_for_name(name)
        return rollout.Rollout(env, row, self._env.sampling_args)

    async def score(self, episodes: Sequence[rollout.Rollout]) -> list[Score]:
        first, states = episodes[0], [episode.state for episode in episodes]
        with self._judges.watching():
            return await scoring.score(first.env.rubric, states, first.results)

    async def check(self) -> None:
        await self._judges.check()

    async def close(self) -> None:
        """Here, and not at exit, since what they release belongs to this event loop."""
        for env in self._family:
            teardown, env._teardown = env._teardown, _do_nothing
            await teardown()


async def _do_nothing() -> None:
    return


def adapt(made: Any, module: ModuleType, args: Json) -> Environment:
    if not isinstance(made, vf.Environment):
        raise Refused(f"load_environment returned a {type(made).__name__}, not a vf.Environment")
    made.env_id = made.env_id or module.__name__
    made.env_args = made.env_args or args
    adapted = Verifiers(made)
    gc.freeze()  # Or else every full collection would walk through all that was imported.
    return adapted
