"""Turns `args` into verifiers' configuration, and refuses what it shows cannot be hosted."""

import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import verifiers.v1 as vf
from pydantic import BaseModel, ValidationError
from verifiers.v1.configs.agent import agent_config_fields
from verifiers.v1.configs.client import BaseClientConfig
from verifiers.v1.configs.retries import RetryConfig
from verifiers.v1.configs.select import SelectConfig
from verifiers.v1.utils import loaders

from ...interface import Json, Refused
from ..verifiers_guards import reach
from . import bounds, plugins

OWN_KEYS = ("env", "harness", "select", "tool_processes")


@dataclass
class Settings:
    config: Any  # verifiers' EnvConfig.
    select: Any
    tool_processes: bool
    notices: list[str] = field(default_factory=list)

    @property
    def roles(self) -> dict[str, Any]:
        return dict(agent_config_fields(self.config))


def _table(parent: Json, key: str) -> Json:
    value = parent.get(key, {})
    if not isinstance(value, dict):
        raise Refused(f"`{key}` in `args` must be a table")
    return dict(value)


def _explain(error: ValidationError, known: list[str], *prefix: str) -> Refused:
    """Values are left out, as one may be a key."""
    problem = error.errors()[0]
    path = [*prefix, *map(str, problem["loc"])]
    is_tasksets = path[:2] == ["env", "taskset"] and len(path) > 2
    name = ".".join(path[2:] if is_tasksets else path)
    if problem["type"] != "extra_forbidden":
        return Refused(f"`{name}` in `args`: {problem['msg']}")
    hint = f"; it takes {', '.join(known)}" if is_tasksets and len(path) == 3 else ""
    return Refused(f"the taskset has no argument `{name}`{hint}")


def _split_harness(table: Json) -> Json:
    """Run files put the runtime inside the harness, and verifiers now wants it beside."""
    harness = _table(table, "harness")
    runtime = {"runtime": harness.pop("runtime")} if "runtime" in harness else {}
    if harness and (name := harness.get("id", "bash")) != "null":
        raise bounds.harness_refusal(name)
    rest = {key: value for key, value in table.items() if key != "harness"}
    return runtime | rest | ({"harness": harness} if harness else {})


def _env_type(taskset: str, env: Json) -> Any:
    try:
        return loaders.env_config_type(taskset, str(env.get("id", "")))
    except (AttributeError, ModuleNotFoundError, TypeError, ValueError) as error:
        raise Refused(str(error)) from error


def read(module: ModuleType, args: Json) -> Settings:
    """A taskset's own field wins over one of OWN_KEYS."""
    name = plugins.register(module)
    fields = [key for key in loaders.taskset_config_type(name).model_fields if key != "id"]
    own = {key: args[key] for key in OWN_KEYS if key in args and key not in fields}
    known = list(dict.fromkeys([*fields, *OWN_KEYS]))
    env = _table(own, "env")
    env["taskset"] = _table(env, "taskset") | {k: v for k, v in args.items() if k not in own}
    env["taskset"]["id"] = name
    tool_processes = own.get("tool_processes", False)
    if not isinstance(tool_processes, bool):
        raise Refused("`tool_processes` in `args` must be true or false")
    for_all = _split_harness({"harness": own.get("harness", {})})
    for role, spec in _env_type(name, env).model_fields.items():
        if isinstance(spec.default, vf.AgentConfig):
            env[role] = for_all | _split_harness(_table(env, role))
            if "client" in env[role]:  # As verifiers' command line fills it in.
                env[role]["client"] = {"type": "eval"} | _table(env[role], "client")
    try:
        select = SelectConfig.model_validate(_table(own, "select"))
    except ValidationError as error:
        raise _explain(error, known, "select") from None
    try:
        settings = Settings(loaders.resolve_env_config(env), select, tool_processes)
    except ValidationError as error:
        raise _explain(error, known, "env") from None
    for role, agent in settings.roles.items():
        setattr(settings.config, role, _seat(settings, role, agent, env.get(role, {})))
    if settings.config.retries != RetryConfig():
        settings.notices.append("`env.retries` has no effect; rollq retries failed rollouts")
    _check_services(settings.config, ())
    return settings


def _seat(settings: Settings, role: str, agent: Any, given: Json) -> Any:
    harness = agent.harness or loaders.harness_config_type("null")(id="null")
    bundled = loaders.default_harness_id(settings.config.taskset.id)
    if harness.id != "null" or (not agent.harness and bundled != "bash"):
        raise bounds.harness_refusal(agent.harness.id if agent.harness else bundled)
    notice = (
        "the model gets only the taskset's tools, where verifiers would add a shell; "
        'to confirm that, put `harness = {id = "null"}` in `args`'
    )
    if not agent.harness and notice not in settings.notices:
        settings.notices.append(notice)
    runtime = agent.runtime
    if runtime == vf.AgentConfig().runtime and "runtime" not in given:
        runtime = bounds.NoRuntimeConfig()
    bounds.check_runtime(runtime, f"the agent `{role}`")
    if agent.client and not agent.model:
        raise Refused(f"the agent `{role}` has a `client`, so set `env.{role}.model` in `args` too")
    unused = ["retries"] * (agent.retries != RetryConfig())
    if not agent.client:
        unused += [key for key in ("model", "sampling") if getattr(agent, key)]
        unused += ["timeout.rollout"] * bool(agent.timeout.rollout)
    settings.notices += [
        f"`env.{role}.{key}` has no effect; the run file decides that" for key in unused
    ]
    return agent.model_copy(
        update={"harness": harness, "runtime": runtime, "retries": RetryConfig()}
    )


def _children(value: object) -> Iterator[tuple[object, object]]:
    if isinstance(value, BaseModel):
        yield from value
    elif isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        yield from enumerate(value)


def _check_services(value: Any, path: tuple[str, ...]) -> None:
    name = ".".join(path[1:] if path[:1] == ("taskset",) else ("env", *path))
    openenv = sys.modules.get("verifiers.v1.tasksets.openenv")  # It is slow to import.
    if isinstance(value, BaseClientConfig):
        reach.check(value.base_url, f"`{name}.base_url`")
    elif isinstance(value, vf.ToolsetConfig | vf.SharedToolsetConfig):
        if value.url:
            reach.check(value.url, f"`{name}.url`")
        elif not getattr(value, "colocated", False):
            bounds.check_runtime(value.runtime, f"the tool server `{name}`")
    elif openenv and isinstance(value, openenv.OpenEnvConfig) and not value.base_url:
        raise Refused(
            f"it would download `{value.env}` and start a server for each rollout; "
            "start one yourself, and give its `base_url` in `args`"
        )
    for key, child in _children(value):
        _check_services(child, (*path, str(key)))


def find_policy(settings: Settings, agents: Any) -> str:
    """The one role that rollq's model plays. `agents` have been through the Env's `setup`."""
    unplaced = [role for role, agent in settings.roles.items() if not agent.client]
    trained = [role for role in unplaced if getattr(agents, role).trainable]
    if not trained:
        raise Refused("no agent is left for the policy: each is untrainable or has a `client`")
    for role in unplaced:
        if role != trained[0]:
            problem = (
                f"it trains several agents ({', '.join(trained)}), and a rollout here has one"
                if role in trained
                else f"the agent `{role}` is not trained, so it needs a model of its own"
            )
            raise Refused(
                f"{problem}; set `env.{role}.model` and `env.{role}.client.base_url` in `args`"
            )
    return trained[0]


def check_scorers(task: Any, role: str, runtime: Any) -> None:
    has_none = isinstance(runtime, bounds.NoRuntimeConfig)
    for function in (*task.hooks("metric"), *task.hooks("reward")):
        if has_none and "runtime" in inspect.signature(function).parameters:
            raise bounds.sandbox_refusal(f"`{function.__name__}`", role)


def check_task(task: Any) -> None:
    data = task.data
    needs = {
        "a container": task.NEEDS_CONTAINER or data.image or data.agent_user,
        "a network policy": data.network_block or "*" not in data.network_allow,
        "a harness with skills": data.skills,
    }
    for what, is_needed in needs.items():
        if is_needed:
            raise Refused(f"task {data.idx} needs {what}, and rollq has no sandbox to give that")
