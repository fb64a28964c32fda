"""verifiers' classic API, and why an environment of it did not load.

The other modules here need verifiers 0.3.1, and are imported once that is known to be there.
"""

import contextlib
import importlib.metadata
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import ModuleType

from ...code import pip_advice
from ...interface import Environment, Json, Refused
from .. import taskset
from ..verifiers_guards import reach

VERSION = "0.3.1"  # The last with that API. The sibling modules replace private functions of it.
INSTALL = pip_advice(f"verifiers=={VERSION}")

# By the name of a base class, since importing one needs packages that may be missing.
UNHOSTABLE = {
    "CliAgentEnv": "its agent runs in a remote sandbox, and calls the model by a public tunnel",
    "OpenEnvEnv": "it starts its server in a remote sandbox; start that server yourself, "
    'and use the environment `openenv` with args = { url = "..." }',
    "BrowserEnv": "it drives a browser in a remote service",
}
SANDBOXED = {"SandboxEnv", "SandboxMixin"}


def _require_version() -> None:
    try:
        found = importlib.metadata.version("verifiers")
    except importlib.metadata.PackageNotFoundError:
        found = "a copy that pip did not install"
    if found != VERSION:
        raise Refused(
            f"verifiers' classic API needs verifiers {VERSION} under rollq, and this Python has "
            f"{found}; install it with: {INSTALL}"
        )


def has_made(made: object) -> bool:
    return any(base.__module__.startswith("verifiers.") for base in type(made).__mro__)


def adapt(made: object, module: ModuleType, args: Json) -> Environment:
    _require_version()
    from . import environment

    return environment.adapt(made, module, args)


def check_classes(parts: Iterable[object]) -> None:
    """They may be half made."""
    for part in parts:
        bases = {b.__name__ for b in type(part).__mro__ if b.__module__.startswith("verifiers.")}
        for name in sorted(bases & UNHOSTABLE.keys()):
            raise Refused(f"verifiers' {name} cannot be hosted: {UNHOSTABLE[name]}")
        if bases & SANDBOXED:
            url = importlib.import_module("prime_sandboxes").Config().base_url
            reach.check(url, "its sandbox", can_move=False)


def _explain_missing_name(error: ImportError | AttributeError) -> None:
    """Most packages accept any newer verifiers, so pip gives them one that lacks their API."""
    module = error.name if isinstance(error, ImportError) else getattr(error.obj, "__name__", None)
    if module == "verifiers" and isinstance(error, ModuleNotFoundError):
        raise Refused(f"{error}; install it with: {INSTALL}. A taskset needs {taskset.VERSION}")
    top, _, rest = str(module).partition(".")
    if top == "verifiers" and rest.partition(".")[0] == "v1":
        raise Refused(
            f"{error}; that API has changed between releases, and rollq hosts only tasksets that "
            f"are written for verifiers {taskset.VERSION}, with that release installed"
        )
    if top == "verifiers":
        _require_version()


@contextlib.contextmanager
def explained(args: Json) -> Iterator[None]:
    reach.allow_named(args)
    try:
        yield
    except Exception as error:
        if isinstance(error, ImportError | AttributeError):
            _explain_missing_name(error)
        if "verifiers.legacy" in sys.modules and not isinstance(error, Refused):
            # What would be refused anyway often fails sooner, for want of a key or a package.
            frames = traceback.walk_tb(error.__traceback__)
            check_classes(frame.f_locals.get("self") for frame, _ in frames)
        raise
