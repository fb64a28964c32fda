"""The records of the stream format, and their decoding."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from .errors import UnsupportedFormat

FORMAT = 2
RECORD_FORMAT = 1

Fields = Mapping[bytes, bytes]
"""A stream entry or a hash, as redis-py returns it."""


@dataclass(frozen=True, eq=False)
class Segment:
    """One sequence to train on. The arrays are equally long, and read-only."""

    token_ids: NDArray[np.uint32]
    mask: NDArray[np.bool_]  # True on sampled tokens.
    logprobs: NDArray[np.float32]  # Of each sampled token itself; 0 elsewhere.


@dataclass(frozen=True)
class Rollout:
    reward: float
    advantage: float
    metrics: dict[str, float]
    completion: list[dict[str, Any]]  # OpenAI messages.
    stop: str
    truncated: bool
    versions: tuple[int, int]
    usage: dict[str, int]
    segments: list[Segment] = field(repr=False)
    notes: dict[str, str] = field(default_factory=dict)
    prompt: list[dict[str, Any]] | None = None  # These two only where they are not the group's.
    tools: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Group:
    """One example and its rollouts."""

    seq: int
    generation: int
    env: str
    example: int
    version: int
    prompt: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    answer: Any
    info: Any
    model: str
    sampling: dict[str, Any]
    logprob_mode: str
    rollouts: list[Rollout]


@dataclass(frozen=True)
class RunInfo:
    """A run at one moment."""

    id: str
    generation: int
    state: str  # "running", "complete" or "failed".
    reason: str
    groups_per_step: int
    start_step: int
    max_steps: int
    delivered: int  # Groups after start_step.
    trimmed: int  # The highest step trimmed, or 0.
    restart_step: int  # start_step, or the step of the latest rewind.
    version: int | None  # None until one is announced, and again after a rewind.
    settings: dict[str, Any] = field(repr=False)
    set_aside: frozenset[str] = frozenset()  # The URLs of upstreams that get no work.
    model: str | None = None  # The name that was announced for requests, if any.
    is_labelled: bool = False  # Whether replies must bear the label of `version`.
    confirmed_step: int | None = None  # Under wait_replicas or wait_aof, the last that is safe.
    evals_trimmed: int = -1  # The rounds up to this step may be gone.
    is_rewinding: bool = False

    @property
    def last_full_step(self) -> int:
        return self.start_step + self.delivered // self.groups_per_step

    @property
    def ready_step(self) -> int:
        """The last that a trainer may take."""
        if self.confirmed_step is None:
            return self.last_full_step
        return min(self.last_full_step, self.confirmed_step)

    @property
    def trained_step(self) -> int:
        """The last announced, or else the one that the trainer starts from."""
        return self.restart_step if self.version is None else self.version

    @property
    def adapters_to_keep(self) -> int:
        """How many of the newest adapters' folders a server may yet read, as vLLM does if it
        evicts one that a request is still using."""
        return int(self.settings["max_off_policy_steps"]) + 3


def check_format(number: int, known: int = FORMAT) -> None:
    if number > known:
        raise UnsupportedFormat(
            f"The run is in format {number}, and this client reads up to format {known}. "
            "Upgrade the Python package rollq."
        )


def decode_run(
    run: Fields, version: bytes | None, model: bytes | None = None, labelled: bytes | None = None
) -> RunInfo:
    check_format(int(run[b"format"]))
    return RunInfo(
        id=run[b"id"].decode(),
        generation=int(run[b"generation"]),
        state=run[b"state"].decode(),
        reason=run.get(b"reason", b"").decode(errors="replace"),
        groups_per_step=int(run[b"groups_per_step"]),
        start_step=int(run[b"start_step"]),
        max_steps=int(run[b"max_steps"]),
        delivered=int(run[b"delivered"]),
        trimmed=int(run[b"trimmed"]),
        restart_step=int(run[b"restart_step"]),
        version=int(version) if version and version.isdigit() else None,
        settings=json.loads(run[b"settings"]),
        set_aside=frozenset(entry["url"] for entry in json.loads(run.get(b"set_aside", b"[]"))),
        model=model.decode(errors="replace") if model else None,
        is_labelled=bool(labelled) and labelled == version,
        confirmed_step=int(run[b"confirmed_step"]) if b"confirmed_step" in run else None,
        evals_trimmed=int(run.get(b"evals_trimmed", -1)),
        is_rewinding=b"rewinding" in run,
    )


def decode_segment(segment: Mapping[str, bytes]) -> Segment:
    return Segment(
        token_ids=np.frombuffer(segment["token_ids"], "<u4"),
        mask=np.frombuffer(segment["mask"], np.bool_),
        logprobs=np.frombuffer(segment["logprobs"], "<f4"),
    )


def decode_rollout(rollout: Mapping[str, Any]) -> Rollout:
    return Rollout(
        reward=rollout["reward"],
        advantage=rollout["advantage"],
        metrics=rollout["metrics"],
        completion=rollout["completion"],
        stop=rollout["stop"],
        truncated=rollout["truncated"],
        versions=tuple(rollout["versions"]),
        usage=rollout["usage"],
        segments=[decode_segment(segment) for segment in rollout.get("segments") or ()],
        notes=rollout.get("notes", {}),
        prompt=rollout.get("prompt"),
        tools=rollout.get("tools"),
    )


def decode_group(entry: Fields) -> Group:
    record = msgpack.unpackb(entry[b"group"], unicode_errors="replace")
    check_format(record["format"], RECORD_FORMAT)
    return Group(
        seq=record["seq"],
        generation=int(entry[b"generation"]),
        env=record["env"],
        example=record["example"],
        version=int(entry[b"version"]),
        prompt=record["prompt"],
        tools=record["tools"] or [],
        answer=record["answer"],
        info=record["info"],
        model=record["model"],
        sampling=record["sampling"],
        logprob_mode=record["logprob_mode"],
        rollouts=[decode_rollout(rollout) for rollout in record["rollouts"]],
    )
