"""Works out from an rl.toml what prime-rl's launcher would have told its orchestrator."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .errors import BadSetup

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

T = TypeVar("T")
TEXT_KEYS = ("run.name", "run.dir", "output_dir", "output-dir")  # Even if they look like numbers.
KINDS = {int: "a whole number", str: "a string", bool: "true or false", dict: "a table"}


@dataclass(frozen=True)
class TrainerSetup:
    name: str  # Of the run in Redis.
    folder: Path  # The trainer's run directory.
    address: tuple[str, int] | None  # Where the trainer listens for steps; None for files.
    ranks: int = 1  # Data-parallel ones.
    rank_size: int = 1  # Processes that share a rank's data, and so must divide its length.
    seq_len: int = 2048
    filter_zero_advantages: bool = True
    max_steps: int | None = None
    resume_step: int | None = None
    checkpoints: Path | None = None  # Where they are, if not in `folder`.

    def likely_start(self) -> int:
        """The step that a trainer would resume from if it started now."""
        if self.resume_step is not None:
            return self.resume_step
        saved = ((self.checkpoints or self.folder) / "checkpoints").glob("step_*")
        return max((step_of(path) or 0 for path in saved), default=0)


def step_of(path: Path) -> int | None:
    found = re.fullmatch(r"step_([0-9]+)", path.name)
    return int(found[1]) if found else None


def parse_override(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where a value that is not TOML is a string."""
    key, equals, value = text.partition("=")
    if not equals or not key:
        raise BadSetup(f'--set takes KEY=VALUE, such as run.name=first, not "{text}".')
    if key in TEXT_KEYS:
        return key, value
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.root = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise BadSetup(f"Cannot read {path} as TOML: {error}") from None

    def refuse(self, key: str, problem: str) -> BadSetup:
        return BadSetup(f"{self.path}: `{key}` {problem}.")

    def override(self, key: str, value: Any) -> None:
        *tables, name = key.replace("-", "_").split(".")
        table = self.root
        for part in tables:
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise self.refuse(key, f"cannot be set, as `{part}` is not a table")
        table[name] = value

    def get(self, kind: type[T], *keys: str) -> T | None:
        """The first of `keys` that is set. prime-rl reads "None" as unset."""
        for key in keys:
            value: Any = self.root
            for part in key.split("."):
                value = value.get(part) if isinstance(value, dict) else None
            if value is None or value == "None":
                continue
            if type(value) is not kind:
                raise self.refuse(key, f"must be {KINDS[kind]}")
            if isinstance(value, int) and kind is int and value < 1:
                raise self.refuse(key, "must be at least 1")
            return value
        return None


def _check_supported(file: _File) -> None:
    # The launcher overwrites the trainer's own `weight_broadcast`, and its default depends.
    in_memory = file.get(dict, "inference") is not None
    in_memory &= file.get(dict, "trainer.model.lora") is None
    broadcast = file.get(str, "weight_broadcast.type") or ("nccl" if in_memory else "filesystem")
    if broadcast != "filesystem":
        raise file.refuse(
            "weight_broadcast.type",
            f'comes to "{broadcast}", and the bridge loads weights only from files. Make '
            '`type = "filesystem"` the only key of [weight_broadcast], for the trainer too',
        )
    for key in ("model.vlm", "trainer.model.vlm", "orchestrator.model.vlm"):
        if file.get(dict, key) is not None:
            raise file.refuse(key, "needs images, which rollq's records lack; train a text model")
    if file.get(bool, "trainer.enable_router_replay"):
        raise file.refuse(
            "trainer.enable_router_replay",
            "needs routed experts, which rollq's records lack; turn it off",
        )
    if file.get(dict, "trainer.data.fake") is not None:
        raise file.refuse("trainer.data.fake", "makes the trainer ignore the run; remove it")
    if (file.get(str, "orchestrator.algo.type") or "grpo") != "grpo":
        raise file.refuse("orchestrator.algo.type", 'must be "grpo", whose advantages rollq gives')


def _read_folder(file: _File) -> Path:
    name = file.get(str, "run.dir", "run.name")
    if not name:
        raise file.refuse(
            "run.name",
            "is missing, so prime-rl would make up a folder for the run. Add it, or pass "
            "--set run.name=NAME here, --run.name NAME to prime-rl and --name NAME to `rollq run`",
        )
    return Path(file.get(str, "output_dir") or "outputs", name).absolute()


def _read_address(file: _File) -> tuple[str, int] | None:
    shared = file.get(dict, "rollout_transport") is not None
    table = "rollout_transport" if shared else "trainer.rollout_transport"
    kind = file.get(str, f"{table}.type") or "zmq"
    if kind == "filesystem":
        return None
    if kind != "zmq":
        raise file.refuse(f"{table}.type", f'must be "zmq" or "filesystem", not "{kind}"')
    return file.get(str, f"{table}.host") or "localhost", file.get(int, f"{table}.port") or 5555


def _count_ranks(file: _File, rank_size: int) -> int:
    if file.get(str, "deployment.type") == "multi_node":
        gpus = file.get(int, "deployment.num_train_nodes") or 1
        gpus *= file.get(int, "deployment.gpus_per_node") or 8
    elif (gpus := file.get(int, "deployment.num_train_gpus") or 1) == 1:
        return file.get(int, "orchestrator.num_train_workers") or 1
    if gpus % rank_size:
        raise file.refuse("trainer.model.cp", f"must divide the trainer's {gpus} GPUs")
    return gpus // rank_size


def _read_resume_step(file: _File) -> int | None:
    folder = file.get(str, "resume.dir")
    return step_of(Path(folder)) if folder else file.get(int, "resume.step")


def read_setup(
    path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None
) -> TrainerSetup:
    """`overrides` has, by dotted key, what prime-rl was given on its command line."""
    file = _File(Path(path))
    for key, value in (overrides or {}).items():
        file.override(key, value)
    if file.get(dict, "orchestrator") is None:
        raise file.refuse("orchestrator", "is missing; give the file that prime-rl's `rl` reads")
    _check_supported(file)
    rank_size = file.get(int, "trainer.model.cp") or 1
    checkpoints = file.get(str, "ckpt.output_dir", "trainer.ckpt.output_dir")
    filters = file.get(bool, "orchestrator.train.filter_zero_advantages")
    return TrainerSetup(
        name=file.get(str, "run.name", "rollq.name") or file.path.stem,
        folder=_read_folder(file),
        address=_read_address(file),
        ranks=_count_ranks(file, rank_size),
        rank_size=rank_size,
        seq_len=file.get(int, "orchestrator.seq_len", "seq_len") or TrainerSetup.seq_len,
        filter_zero_advantages=filters is not False,
        max_steps=file.get(int, "max_steps", "trainer.max_steps"),
        resume_step=_read_resume_step(file),
        checkpoints=Path(checkpoints) if checkpoints else None,
    )
