"""Rollouts with several segments or none, which the simulator does not produce."""

import numpy as np
import pytest

from rollq import Batch, Group, Rollout, Segment


def rollout(advantage, *token_lists):
    """Even ids count as sampled."""
    segments = []
    for tokens in token_lists:
        ids = np.array(tokens, np.uint32)
        mask = ids % 2 == 0
        segments.append(Segment(ids, mask, np.where(mask, -0.5, 0).astype(np.float32)))
    return Rollout(0, advantage, {}, [], "answered", False, (0, 0), {}, segments)


@pytest.fixture
def batch():
    rollouts = [rollout(0.5, [1, 2], [3, 4, 2**32 - 2]), rollout(9), rollout(-0.5, [6])]
    return Batch(1, [Group(1, 0, "e", 0, 0, [], [], "", {}, "m", {}, "raw", rollouts)])


def as_lists(arrays):
    return {name: array.tolist() for name, array in arrays._asdict().items()}


def test_padding_gives_each_segment_a_row(batch):
    assert as_lists(batch.padded(pad_token_id=7)) == {
        "token_ids": [[1, 2, 7], [3, 4, 2**32 - 2], [6, 7, 7]],
        "attention_mask": [[1, 1, 0], [1, 1, 1], [1, 0, 0]],
        "loss_mask": [[0, 1, 0], [0, 1, 1], [1, 0, 0]],
        "logprobs": [[0, -0.5, 0], [0, -0.5, -0.5], [-0.5, 0, 0]],
        "advantages": [0.5, 0.5, -0.5],
        "rollout_index": [0, 0, 2],
    }


def test_packing_restarts_positions_with_each_segment(batch):
    assert as_lists(batch.packed()) == {
        "token_ids": [1, 2, 3, 4, 2**32 - 2, 6],
        "position_ids": [0, 1, 0, 1, 2, 0],
        "loss_mask": [0, 1, 0, 1, 1, 1],
        "logprobs": [0, -0.5, 0, -0.5, -0.5, -0.5],
        "advantages": [0.5] * 5 + [-0.5],
        "cu_seqlens": [0, 2, 5, 6],
        "rollout_index": [0, 0, 2],
    }
