"""Answers `initialize`: finds what rollq asks for, and which kind it is."""

import copy
import inspect
from types import ModuleType
from typing import Protocol

from .code import load_code, pip_advice
from .episodes import Episodes
from .interface import Environment, Json, Refused
from .kinds import taskset, verifiers
from .seeding import same_each_time

PROTOCOL = 1


class Methods(Protocol):
    """Each name in METHODS is an async method that takes a request's parameters."""

    @property
    def METHODS(self) -> tuple[str, ...]: ...

    def describe(self) -> Json: ...

    async def shut_down(self) -> None: ...


def _environment_of(module: ModuleType, args: Json) -> Environment:
    if taskset.is_in(module):
        return taskset.adapt(module, args)
    if not hasattr(module, "load_environment"):
        raise Refused(f"{module.__file__} defines no load_environment")
    signature = inspect.signature(module.load_environment)
    try:
        signature.bind(**args)
    except TypeError as error:
        names = ", ".join(signature.parameters)
        raise Refused(f"`args` do not fit load_environment({names}): {error}") from None

    def make() -> object:
        return module.load_environment(**copy.deepcopy(args))  # An episode may change them.

    made = make()
    if isinstance(made, Environment):
        return made
    if verifiers.has_made(made):
        return verifiers.adapt(made, module, args)
    from .kinds import gym

    return gym.adapt(made, make)


def _load_environment(request: Json) -> tuple[Methods, str]:
    code = request["code"]
    if code.get("package") == "openenv":
        from .kinds import openenv

        return Episodes(openenv.connect(request["args"])), "openenv"
    with same_each_time(is_loading=True), verifiers.explained(request["args"]):
        module, found = load_code(code, request.get("fingerprint"))
        return Episodes(_environment_of(module, request["args"])), found


def _load(request: Json) -> tuple[Methods, str]:
    if request["kind"] == "environment":
        return _load_environment(request)
    if request["kind"] == "classifier":
        from . import style_classifier

        return style_classifier.load()
    from . import rewards

    return rewards.load(request)


def load(request: Json) -> tuple[Methods, Json]:
    if request.get("protocol") != PROTOCOL:
        raise Refused(
            "the `rollq` Python package is from another release than the program; "
            "install both from one"
        )
    try:
        methods, found = _load(request)
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        raise Refused(
            f"{error}; install the package that has it, perhaps with: {pip_advice(missing)}"
        ) from error
    return methods, {"fingerprint": found} | methods.describe()
