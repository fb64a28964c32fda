"""Says why an environment of verifiers' classic API did not load. This works without verifiers."""

import contextlib
import importlib.metadata
import sys
import traceback
from collections.abc import Iterator

from ..code import pip_command
from ..interface import Json, Refused

VERSION = "0.3.1"  # The last with that API. The sibling modules replace private functions of it.
INSTALL = pip_command(f"verifiers=={VERSION}")


def require_version() -> None:
    try:
        found = importlib.metadata.version("verifiers")
    except importlib.metadata.PackageNotFoundError:
        found = "a copy that pip did not install"
    if found != VERSION:
        raise Refused(
            f"verifiers' classic API needs verifiers {VERSION} under rollq, and this Python has "
            f"{found}; install it with: {INSTALL}"
        )


def _explain_missing_name(error: ImportError | AttributeError) -> None:
    """Most packages accept any newer verifiers, so pip gives them one that lacks their API."""
    module = error.name if isinstance(error, ImportError) else getattr(error.obj, "__name__", None)
    if module == "verifiers" and isinstance(error, ModuleNotFoundError):
        raise Refused(f"{error}; install it with: {INSTALL} (or verifiers==0.4.0 for a taskset)")
    top, _, rest = str(module).partition(".")
    if top == "verifiers" and rest.partition(".")[0] != "v1":
        require_version()


@contextlib.contextmanager
def explained(args: Json) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, ImportError | AttributeError):
            _explain_missing_name(error)
        if "verifiers.legacy" in sys.modules and not isinstance(error, Refused):
            from .verifiers_reach import Reach

            # What would be refused anyway often fails sooner, for want of a key or a package.
            frames = traceback.walk_tb(error.__traceback__)
            Reach(args).check_classes(frame.f_locals.get("self") for frame, _ in frames)
        raise
