"""Which code verifiers may load by name.

`args` can name an Env, a judge or a reward function, and they come from Redis or the broker, which
must not be able to make a worker import anything that it has not allowed.
"""

import functools
import pkgutil
import re
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from verifiers.v1.utils import loaders

from ...interface import Refused
from ..verifiers_guards.faults import blame


def register(module: ModuleType) -> str:
    """Returns the taskset's id. verifiers would not find every file by its name."""
    name = re.sub(r"\W", "_", module.__name__).lower()
    _restrict(name, module)
    try:
        loaders.taskset_class(name)
    except (AttributeError, TypeError, ValueError) as error:
        raise Refused(str(error)) from error
    return name


def _restrict(taskset: str, own: ModuleType) -> None:
    import_plugin, import_function = loaders._import_plugin, loaders.plugged_fn

    def is_own(module: str) -> bool:
        return f"{module}.".startswith(f"{own.__name__}.")

    def refusal(what: str) -> Refused:
        return blame(
            Refused(
                f"{what} is not part of `{own.__name__}`, and `args` cannot bring in other code; "
                "import it there"
            )
        )

    def plugin(name: str, kind: str, group: str) -> Any:
        if name == taskset and kind == "taskset":
            return own
        module = name.rpartition("/")[2].partition("@")[0].replace("-", "_").lower()
        if is_own(module) and "." in module:
            return import_module(module)
        built_in = [found.name for found in pkgutil.iter_modules(import_module(group).__path__)]
        if module in built_in:
            return import_plugin(name, kind, group)
        if module not in sys.modules:
            raise refusal(f"the {kind} `{name}`, which verifiers does not have,")
        return sys.modules[module]

    def function(path: str) -> Any:
        module = path.rpartition(":" if ":" in path else ".")[0]
        if module.endswith(".py") or not is_own(module):
            raise refusal(f"the function `{path}`")
        return import_function(path)

    loaders._import_plugin, loaders.plugged_fn = functools.cache(plugin), function
