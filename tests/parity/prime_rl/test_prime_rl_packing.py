"""Our packer beside prime-rl's, on the same samples."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

from rollq import Batch, Group, Rollout, Segment
from rollq.prime_rl import TrainerSetup, pack


def random_group(draw, longest):
    def segment():
        length = draw.randint(2, longest)
        mask = np.array([False, *(draw.random() < 0.6 for _ in range(length - 1))])
        logprobs = np.array([-draw.uniform(5, 7) for _ in range(length)], np.float32) * mask
        return Segment(np.array(draw.choices(range(512), k=length), np.uint32), mask, logprobs)

    advantages = draw.choice([[0, 0], [0.3, -0.3], [0.5, 0, -0.5], [-0.1, -0.1, -0.1, 0.3]])
    rollouts = [
        Rollout(0, advantage, {}, [], "", False, (0, 0), {}, [segment() for _ in range(count)])
        for advantage in advantages
        for count in [draw.randint(1, 3)]
    ]
    sampling = {"temperature": draw.choice([1, 0.7])}
    return Group(0, 0, draw.choice("ab"), 0, 0, [], [], "", None, "m", sampling, "", rollouts)


def random_case(seed):
    draw = random.Random(seed)
    ranks, multiple, filters = draw.choice([1, 2, 3, 8]), draw.choice([1, 4]), seed % 4 > 0
    setup = TrainerSetup("", Path(), None, ranks, multiple, 64, filters)
    longest = draw.choice([12, 40, 90])
    groups = [random_group(draw, longest) for _ in range(draw.choice([1, 3, 8]))]
    samples = [
        {
            "token_ids": segment.token_ids.tolist(),
            "mask": segment.mask.tolist(),
            "logprobs": segment.logprobs.tolist(),
            "temperatures": [group.sampling["temperature"]] * len(segment.mask),
            "env_name": group.env,
            "advantages": [rollout.advantage * sampled for sampled in segment.mask.tolist()],
        }
        for group in groups
        for rollout in group.rollouts
        for segment in rollout.segments
    ]
    payloads = pack(Batch(1, groups), setup).payloads
    shape = {"seq_len": 64, "ranks": ranks, "multiple": multiple, "filter": filters}
    return shape | {"samples": samples, "payloads": payloads}


def test_both_packers_give_the_same_samples_loss_and_gradient(rollq, start_theirs):
    cases = [random_case(seed) for seed in range(60)]
    (rollq.cwd / "cases").write_bytes(pickle.dumps(cases))
    process = start_theirs("both_packers.py", "cases")
    process.wait(timeout=600)
    results = json.loads(process.out)
    for case, result in zip(cases, results, strict=True):
        ours, theirs = result["ours"], result["theirs"]
        assert ours["samples"] == theirs["samples"]
        assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4, abs=1e-6)
        assert ours["gradient"] == pytest.approx(theirs["gradient"], rel=1e-4)
        # prime-rl sends nothing for a step that is filtered whole, and gathers another.
        assert list(map(len, ours["lengths"])) == [len(rank) or 1 for rank in theirs["lengths"]]
        for length in sum(ours["lengths"], []):
            assert length <= case["seq_len"] and length % case["multiple"] == 0
    assert 0 < sum(not result["theirs"]["samples"] for result in results) < 10
    assert any(len(sample["mask"]) > 64 for case in cases for sample in case["samples"])
    busiest = [
        sum(max(map(sum, result[whose]["lengths"])) for result in results)
        for whose in ("ours", "theirs")
    ]
    print(f"Tokens on the busiest rank: {busiest[0]}, and {busiest[1]} with prime-rl's packer")
    assert busiest[0] < 1.05 * busiest[1]
