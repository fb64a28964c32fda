"""Gathers the entries of the evals stream into rounds."""

from dataclasses import dataclass, field
from statistics import fmean

from .records import Fields, Group, decode_group
from .store import log


@dataclass(frozen=True)
class EvalRound:
    """A finished evaluation. The counts are of groups."""

    kind: str  # "eval" or "val".
    step: int
    expected: int
    done: int
    failed: int
    min_version: int
    max_version: int
    groups: list[Group] = field(repr=False)

    @property
    def mean_rewards(self) -> dict[str, float]:
        """By environment. Failed groups have no reward and are left out."""
        rewards: dict[str, list[float]] = {}
        for group in self.groups:
            rewards.setdefault(group.env, []).extend(rollout.reward for rollout in group.rollouts)
        return {env: fmean(values) for env, values in rewards.items()}


class RoundCollector:
    """Rounds overlap in the stream, so groups are held until their round's closing entry."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, int], list[Group | None]] = {}

    def add(self, entry: Fields) -> EvalRound | None:
        kind, step = entry[b"kind"].decode(), int(entry[b"step"])
        if b"expected" not in entry:
            group = decode_group(entry) if b"group" in entry else None
            self._open.setdefault((kind, step), []).append(group)
            return None
        # A round that a rewind cut short leaves groups behind, ahead of those counted in `done`.
        found = self._open.pop((kind, step), [])
        done = int(entry[b"done"])
        groups = [group for group in found[-done:] if group] if done else []
        if len(groups) < done:
            log.warning("The %s round of step %d is left out: it was trimmed or lost.", kind, step)
            return None
        return EvalRound(
            kind=kind,
            step=step,
            expected=int(entry[b"expected"]),
            done=done,
            failed=int(entry[b"failed"]),
            min_version=int(entry[b"min_version"]),
            max_version=int(entry[b"max_version"]),
            groups=groups,
        )
