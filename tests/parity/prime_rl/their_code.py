"""What the scripts here share. They run in prime-rl's Python, on its source."""

import importlib
import importlib.abc
import importlib.machinery
import sys
from unittest.mock import MagicMock

import torch
from prime_rl.trainer.rl.loss import compute_loss, selective_log_softmax, shift_tensor_left
from transformers import LlamaConfig, LlamaForCausalLM

# They need CUDA, and the filesystem broadcast only imports them.
GPU_ONLY = (
    "torchtitan",
    "prime_rl.trainer.models",
    "prime_rl.transports.weights.nccl",
    "prime_rl.transports.weights.nixl",
)


class Absent(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if name.startswith(GPU_ONLY):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return MagicMock(__path__=[], PreTrainedModelPrimeRL=type("Absent", (), {}))

    def exec_module(self, module):
        pass


def import_broadcast():
    sys.meta_path.insert(0, Absent())
    return importlib.import_module("prime_rl.transports.weights.filesystem")


def tiny_model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=512, num_hidden_layers=1, **sizes))


def loss_of(model, tensors, loss_function, scale):
    """Each sample goes through the model alone, in place of packed FlashAttention."""

    def split(name):
        return list(tensors[name][0].split(tensors["sequence_lengths"]))

    logprobs = []
    for ids, positions, heat in zip(
        *map(split, ("input_ids", "position_ids", "temperatures")), strict=True
    ):
        logits = model(ids[None], position_ids=positions[None]).logits / heat[None, :, None]
        logprobs.append(selective_log_softmax(logits, shift_tensor_left(ids[None]))[0].roll(1))
    return compute_loss(
        trainer_logprobs=logprobs,
        inference_logprobs=split("inference_logprobs"),
        advantages=split("advantages"),
        loss_mask=split("loss_mask"),
        rl_loss_fn=loss_function,
        rl_scale=scale,
        ce_scale=1,
        ref_kl_scale=1,
        **dict.fromkeys(("ref_logprobs", "rl_weights", "ce_weights", "ref_kl_weights")),
    )[0]
