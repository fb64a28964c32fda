"""Rollouts as TRL's rows.

TRL takes one row for each rollout, and its losses and statistics count on that. So a rollout's
segments lie end to end in its row, and are taken apart again only for the model. Each later
segment's first id is stored as its complement, which survives TRL's padding and shuffling."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from ..records import Rollout

Scores = tuple[torch.Tensor, torch.Tensor | None, torch.Tensor | None]
"""Logprobs, entropies and the auxiliary loss, as TRL returns them."""


class Row(NamedTuple):
    prompt_ids: list[int]
    completion_ids: list[int]
    env_mask: list[int]  # These two and the next are by place in `completion_ids`.
    logprobs: list[float]
    later_starts: list[int]

    def marked_completion_ids(self) -> list[int]:
        ids = list(self.completion_ids)
        for start in self.later_starts:
            ids[start] = ~ids[start]
        return ids


def row_of(rollout: Rollout, is_masked: bool) -> Row:
    segments = rollout.segments
    ids = np.concatenate([segment.token_ids for segment in segments], dtype=np.int64)
    mask = np.concatenate([segment.mask for segment in segments], dtype=np.int64)
    logprobs = np.concatenate([segment.logprobs for segment in segments])
    ends = np.cumsum([len(segment.token_ids) for segment in segments])
    # TRL needs a completion even if the first reply was empty.
    cut = min(int(mask.argmax()) or len(ids), int(ends[0]), len(ids) - 1)
    mask *= not is_masked
    parts: list[Any] = [ids[:cut], ids[cut:], mask[cut:], logprobs[cut:], ends[:-1] - cut]
    return Row(*(part.tolist() for part in parts))


def score_by_segment(
    score: Callable[[torch.Tensor, torch.Tensor, int], Scores],
    input_ids: torch.Tensor,
    attention_mask: torch.Tensor,
    logits_to_keep: int,
) -> Scores:
    """What `score` would give if no segment could attend to an earlier one. It is called once,
    since sharded ranks must call the model equally often."""
    is_real = attention_mask.bool()
    is_start = (input_ids < 0) & is_real
    if not is_start.any():
        return score(input_ids.clamp(min=0), attention_mask, logits_to_keep)
    is_start |= is_real & (is_real.cumsum(1) == 1)
    lengths = (is_start[is_real].cumsum(0) - 1).bincount()
    is_filled = torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]
    ids = torch.where(input_ids < 0, ~input_ids, input_ids)[is_real]
    segments = ids.new_zeros(is_filled.shape).masked_scatter(is_filled, ids)
    logprobs, entropies, aux_loss = score(segments, is_filled.long(), segments.size(1) - 1)

    def in_rows(by_segment: torch.Tensor) -> torch.Tensor:
        flat = torch.nn.functional.pad(by_segment, (1, 0))[is_filled]
        return flat.new_zeros(is_real.shape).masked_scatter(is_real, flat)[:, -logits_to_keep:]

    return in_rows(logprobs), None if entropies is None else in_rows(entropies), aux_loss
