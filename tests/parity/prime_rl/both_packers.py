"""Reads our payloads, and packs the same samples with prime-rl's packer: both_packers.py CASES"""

import json
import pickle
import sys
from pathlib import Path

import msgspec
import torch
from prime_rl.configs.trainer import DefaultLossConfig
from prime_rl.orchestrator.train_sink import _prune_zero_advantages
from prime_rl.trainer.batch import build_bin_cost, prepare_batch
from prime_rl.trainer.rl.data import DataLoader
from prime_rl.trainer.rl.loss import setup_rl_loss_fn
from prime_rl.transports.rollouts import MicroBatch, TrainingSample
from their_code import loss_of, tiny_model

PER_TOKEN = ("input_ids", "loss_mask", "advantages", "inference_logprobs", "temperatures")


def describe(grid):
    """What training depends on, whichever samples share a micro-batch."""
    model, samples, loss = tiny_model(), [], torch.zeros(())
    batches = [DataLoader._micro_batch_to_tensor(None, each) for rank in grid for each in rank]
    scale = max(1, sum(int(tensors["loss_mask"].sum()) for tensors in batches))
    for tensors in batches:
        assert tensors["seq_lens"].tolist() == tensors["sequence_lengths"]
        loss = loss + loss_of(model, tensors, setup_rl_loss_fn(DefaultLossConfig()), scale)
        start = 0
        for length in tensors["sequence_lengths"]:
            names = [name for name in tensors["env_names"][start : start + length] if name]
            span = slice(start, start + len(names))
            if tensors["loss_mask"][0, span].any():
                fields = [tensors[key][0, span].tolist() for key in (*PER_TOKEN, "position_ids")]
                samples.append([*fields, names])
            start += length
    if batches:
        loss.backward()
    gradient = model.lm_head.weight.grad
    return {
        "samples": sorted(samples),
        "lengths": [[len(each.input_ids) for each in rank] for rank in grid],
        "loss": loss.item(),
        "gradient": 0 if gradient is None else gradient.norm().item(),
    }


results = []
for case in pickle.loads(Path(sys.argv[1]).read_bytes()):
    samples = [TrainingSample(**sample) for sample in case["samples"]]
    if case["filter"]:
        samples = list(filter(_prune_zero_advantages, samples))
    theirs = prepare_batch(
        samples, case["seq_len"], case["ranks"], build_bin_cost(None), case["multiple"]
    )
    ours = [msgspec.msgpack.decode(data, type=list[MicroBatch]) for data in case["payloads"]]
    results.append({"theirs": describe(theirs), "ours": describe(ours)})
print(json.dumps(results))
