"""Keeps verifiers from doing what the user did not ask for: starting a sandbox, installing a
package, running on this machine what was meant for a sandbox, or waiting for ever.

It is no defence against a taskset's own code, which is trusted.
"""

import hashlib
import re
import sys
from contextvars import ContextVar
from importlib import metadata
from typing import Any, NoReturn

import tomllib
from verifiers.v1 import runtimes
from verifiers.v1.clients import base as clients
from verifiers.v1.clients import eval as agent_clients

from ...code import pip_advice
from ...interface import Refused
from ..verifiers_guards.faults import blame

SILENCE_SECONDS = 600  # From a judge or another agent's model, unless its `timeout.read` is set.

role: ContextVar[str] = ContextVar("role", default="ROLE")  # For a remedy to name.


def refuse(message: str) -> Refused:
    """The episode fails, even if a reward catches this."""
    return blame(Refused(message))


def check_runtime(config: Any, what: str) -> None:
    if config.type != "subprocess":
        raise refuse(f"{what} needs a `{config.type}` sandbox, and rollq starts none")


def harness_refusal(name: str) -> Refused:
    return refuse(
        f"the harness `{name}` is a program of its own, which rollq does not run; if a plain chat "
        'with the taskset\'s tools will do, put `harness = {id = "null"}` in `args`'
    )


def sandbox_refusal(what: str, role: str) -> Refused:
    return refuse(
        f"{what} uses a sandbox, and rollq has none; to run its commands, which the model may have "
        f'written, on this machine, put `env.{role}.runtime.type = "subprocess"` in `args`'
    )


class NoRuntimeConfig(runtimes.SubprocessConfig):  # type: ignore[misc]
    """Stands in for verifiers' default, a remote sandbox."""


class _NoRuntime(runtimes.SubprocessRuntime):  # type: ignore[misc]
    async def start(self) -> None:
        return

    async def stop(self) -> None:
        self.stopped = True

    async def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise sandbox_refusal("the task", role.get())

    run = open_process = run_background = prepare_uv_script = write = _read = _refuse


def _script_dependencies(script: str) -> list[str]:
    block = re.search(r"^# /// script\n(.*?)^# ///$", script, re.MULTILINE | re.DOTALL)
    header = tomllib.loads(re.sub("(?m)^# ?", "", block[1])) if block else {}
    return list(header.get("dependencies", []))


def _is_installed(dependency: str) -> bool:
    from packaging.requirements import Requirement

    wanted = Requirement(dependency)
    if wanted.marker and not wanted.marker.evaluate():
        return True
    try:
        return bool(wanted.specifier.contains(metadata.version(wanted.name), prereleases=True))
    except metadata.PackageNotFoundError:
        return False


class _LocalRuntime(runtimes.SubprocessRuntime):  # type: ignore[misc]
    async def prepare_uv_script(self, script: str | bytes, *_: object, **__: object) -> list[str]:
        """The script runs in the host's Python, where uv would install what it depends on."""
        text = script if isinstance(script, str) else script.decode()
        if missing := [repr(d) for d in _script_dependencies(text) if not _is_installed(d)]:
            raise refuse(
                "a script of the task's lacks packages, and rollq installs none; install them "
                f"with: {pip_advice(' '.join(missing))}"
            )
        path = self.workdir / f".{hashlib.sha256(text.encode()).hexdigest()}.py"
        if not path.exists():
            path.write_text(text, encoding="utf-8")
        return [sys.executable, str(path)]


def _runtime_class(config: Any) -> type:
    check_runtime(config, "the environment")
    return _NoRuntime if isinstance(config, NoRuntimeConfig) else _LocalRuntime


def install() -> None:
    """For the clients and sandboxes that code makes, which no configuration shows."""
    build = clients.build_async_httpx

    def build_bounded(config: Any) -> Any:
        timeout = config.timeout.model_copy(update={"read": config.timeout.read or SILENCE_SECONDS})
        return build(config.model_copy(update={"timeout": timeout}))

    clients.build_async_httpx = agent_clients.build_async_httpx = build_bounded
    runtimes._runtime_cls = _runtime_class
