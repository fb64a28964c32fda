"""verifiers' newer API, `verifiers.v1`: tasksets.

The other modules here need verifiers 0.4.0, and are imported once that is known to be there.
"""

import gc
import sys
from types import ModuleType

from ...code import pip_advice
from ...interface import Environment, Json, Refused

VERSION = "0.4.0"  # The sibling modules replace some of its private functions.


def is_in(module: ModuleType) -> bool:
    """A module that has both APIs is taken for whichever the installed verifiers can host."""
    base = getattr(sys.modules.get("verifiers.v1"), "Taskset", None)
    if base is None:
        return False
    found = {
        name
        for name, value in vars(module).items()
        if type in type(value).__mro__ and base in value.__mro__[1:]
    }
    if not hasattr(module, "load_environment"):
        return bool(found)
    return _version() == VERSION and not found.isdisjoint(getattr(module, "__all__", ()))


def _version() -> str:
    return str(sys.modules["verifiers"].__version__)


def adapt(module: ModuleType, args: Json) -> Environment:
    if _version() != VERSION:
        raise Refused(
            f"`{module.__name__}` is a taskset, and those need verifiers {VERSION} under rollq, "
            f"not {_version()}; install it with: {pip_advice(f'verifiers=={VERSION}')}"
        )
    from .environment import TasksetEnvironment

    adapted = TasksetEnvironment(module, args)
    gc.freeze()  # Or else every full collection would walk through all that was imported.
    return adapted
