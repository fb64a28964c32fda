"""Imports the user's code, and takes its fingerprint."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from .interface import Json, Refused

OTHER_PYTHON = "(or name another Python in ROLLQ_PYTHON)"


def pip_advice(package: str) -> str:
    return f"{sys.executable} -m pip install {package} {OTHER_PYTHON}"


def require(module: str, package: str) -> ModuleType:
    """Imports a library that only some environments need."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Refused(f"{error}; install it with: {pip_advice(package)}") from error


def _import_file(path: Path) -> ModuleType:
    # As for a script, the modules beside it can be imported.
    sys.path.insert(0, str(path.parent))
    name = (
        path.stem
        if path.stem not in sys.modules and path.stem not in sys.stdlib_module_names
        else f"_rollq_{path.stem}"
    )
    spec = importlib.util.spec_from_file_location(name, path)
    if not spec or not spec.loader:
        raise Refused(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_code(code: Json) -> ModuleType:
    """`code` has a `file`, or else a `package`, whose `id` is how the user wrote it."""
    if "file" in code:
        return _import_file(Path(code["file"]))
    top = code["package"].partition(".")[0]
    if not importlib.util.find_spec(top):
        command = (
            f"prime env install {code['id']} {OTHER_PYTHON}"
            if "/" in code.get("id", "")
            else pip_advice(top.replace("_", "-"))
        )
        # A package that merely shares its name with the user's file would be a stranger's.
        remedy = code.get("advice") or f"install it with: {command}"
        aside = " (ROLLQ_PYTHON can name another Python)" if "advice" in code else ""
        raise Refused(f"{sys.executable} has no package `{top}`{aside}; {remedy}")
    return importlib.import_module(code["package"])


def _sources(code: Json, module: ModuleType) -> tuple[Path, Iterable[Path]]:
    if "file" not in code:
        module = sys.modules[module.__name__.partition(".")[0]]
    if hasattr(module, "__path__"):
        folder = Path(next(iter(module.__path__)))
        return folder, folder.rglob("*.py")
    path = Path(module.__file__ or "")
    if "file" not in code:
        return path.parent, [path]
    neighbours = (
        Path(file)
        for name, other in list(sys.modules.items())
        if isinstance(file := getattr(other, "__dict__", {}).get("__file__"), str)
        and name.partition(".")[0] != "rollq"
        and file.removesuffix(".py").removesuffix("/__init__")
        == str(path.parent.joinpath(*name.split(".")))
    )
    return path.parent, {path, *neighbours}


def _fingerprint(code: Json, module: ModuleType) -> str:
    """Of a package's own sources, or of a file and the modules beside it that it has imported."""
    folder, paths = _sources(code, module)
    digest = hashlib.sha256()
    for path in sorted(paths):
        content = path.read_bytes().replace(b"\r\n", b"\n")
        digest.update(f"{path.relative_to(folder)}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()[:32]


def load_code(code: Json, expected: str | None) -> tuple[ModuleType, str]:
    """Returns the module and its fingerprint, which must be the `expected` one if there is any."""
    module = _import_code(code)
    found = _fingerprint(code, module)
    if expected not in (None, found):
        raise Refused(
            f"{module.__file__} is not the code that the run was made with; "
            "install the same version, or start a new run"
        )
    return module, found
