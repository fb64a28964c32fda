"""A step's groups as arrays. Every array is new and writable, as torch.from_numpy wants."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import NoTokens
from .records import Group, Rollout, Segment


class Padded(NamedTuple):
    """One row per segment, padded on the right to the longest."""

    token_ids: NDArray[np.int64]  # [rows, length]
    attention_mask: NDArray[np.bool_]  # [rows, length], False on padding.
    loss_mask: NDArray[np.bool_]  # [rows, length], True on sampled tokens.
    logprobs: NDArray[np.float32]  # [rows, length]
    advantages: NDArray[np.float32]  # [rows]
    rollout_index: NDArray[np.int64]  # [rows], into Batch.rollouts.


class Packed(NamedTuple):
    """Every segment, end to end."""

    token_ids: NDArray[np.int64]  # [tokens]
    position_ids: NDArray[np.int64]  # [tokens], from 0 in each segment.
    loss_mask: NDArray[np.bool_]  # [tokens], True on sampled tokens.
    logprobs: NDArray[np.float32]  # [tokens]
    advantages: NDArray[np.float32]  # [tokens]
    cu_seqlens: NDArray[np.int32]  # [segments + 1], where each segment starts, then the total.
    rollout_index: NDArray[np.int64]  # [segments], into Batch.rollouts.


@dataclass(frozen=True)
class Batch:
    """One rank's share of one step."""

    step: int
    groups: list[Group] = field(repr=False)

    @property
    def rollouts(self) -> list[Rollout]:
        return [rollout for group in self.groups for rollout in group.rollouts]

    @property
    def rewards(self) -> NDArray[np.float32]:
        """One for each rollout."""
        return np.array([rollout.reward for rollout in self.rollouts], np.float32)

    def _segments(self) -> tuple[list[Segment], NDArray[np.int64], NDArray[np.float32]]:
        """Every segment, with its rollout's index and advantage."""
        rollouts = self.rollouts
        segments = [segment for rollout in rollouts for segment in rollout.segments]
        if not segments:
            raise NoTokens(
                f"Step {self.step} has no tokens. Set tokens = true under [inference] "
                "in the run file."
            )
        counts = [len(rollout.segments) for rollout in rollouts]
        owners = np.repeat(np.arange(len(rollouts), dtype=np.int64), counts)
        advantages = np.array([rollout.advantage for rollout in rollouts], np.float32)
        return segments, owners, advantages[owners]

    def packed(self) -> Packed:
        segments, owners, advantages = self._segments()
        lengths = [len(segment.token_ids) for segment in segments]
        positions = np.arange(max(lengths), dtype=np.int64)
        return Packed(
            token_ids=np.concatenate([segment.token_ids for segment in segments], dtype=np.int64),
            position_ids=np.concatenate([positions[:length] for length in lengths]),
            loss_mask=np.concatenate([segment.mask for segment in segments]),
            logprobs=np.concatenate([segment.logprobs for segment in segments]),
            advantages=np.repeat(advantages, lengths),
            cu_seqlens=np.cumsum([0, *lengths], dtype=np.int32),
            rollout_index=owners,
        )

    def padded(self, pad_token_id: int = 0) -> Padded:
        segments, owners, advantages = self._segments()
        shape = len(segments), max(len(segment.token_ids) for segment in segments)
        padded = Padded(
            token_ids=np.full(shape, pad_token_id, np.int64),
            attention_mask=np.zeros(shape, np.bool_),
            loss_mask=np.zeros(shape, np.bool_),
            logprobs=np.zeros(shape, np.float32),
            advantages=advantages,
            rollout_index=owners,
        )
        for row, segment in enumerate(segments):
            filled = np.s_[row, : len(segment.token_ids)]
            padded.token_ids[filled] = segment.token_ids
            padded.attention_mask[filled] = True
            padded.loss_mask[filled] = segment.mask
            padded.logprobs[filled] = segment.logprobs
        return padded
