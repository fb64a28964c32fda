"""The part of TRL's configuration that the run decides."""

import copy
from collections.abc import Mapping
from typing import Any

from trl import GRPOConfig

from ..errors import NoTokens
from ..feed import share_of
from ..records import RunInfo


def training_sources(info: RunInfo) -> list[dict[str, Any]]:
    return [s for s in info.settings["sources"] if s["kind"] == "train" and not s.get("retired")]


def logprob_temperature(info: RunInfo) -> float:
    """The one at which the trainer's logprobs mean what the sampler's do."""
    used = {source["sampling"].get("temperature", 1.0) for source in training_sources(info)}
    mode = info.settings["logprob_mode"]
    if mode == "raw" or used == {1.0}:
        return 1.0
    if mode != "processed":
        raise ValueError(
            "The run's temperature is not 1, so the importance ratio depends on whether the "
            "servers' logprobs come before or after it. Set logprob_mode under [inference]: "
            '"raw" for vLLM by default, and "processed" for SGLang.'
        )
    if len(used) > 1:
        raise ValueError(f"TRL has one temperature, and the run has {sorted(used)}. Use one.")
    return float(used.pop())


def fitted_config(given: GRPOConfig | Mapping[str, Any], info: RunInfo) -> GRPOConfig:
    """A copy of `given` in which one step of the run is `num_iterations` optimizer steps."""
    if not info.settings["tokens"]:
        raise NoTokens("The run has no tokens. Set tokens = true under [inference].")
    size = training_sources(info)[0]["rollouts_per_example"]
    if size < 2:
        raise ValueError("GRPO compares a group's rollouts. Set rollouts_per_example to 2 or more.")
    if isinstance(given, Mapping):
        # Stand-ins that pass TRL's check of the batch's shape, whatever the micro-batch.
        shape = {"num_generations": 2, "steps_per_generation": 2, "generation_batch_size": None}
        args = GRPOConfig(**{**given, **shape})
    else:
        args = copy.copy(given)
    if args.use_vllm:
        raise ValueError("The run's workers do the sampling. Leave use_vllm unset.")

    rows = len(share_of(info, args.process_index, args.world_size)) * size
    micro_batches, left_over = divmod(rows, args.per_device_train_batch_size)
    if left_over:
        raise ValueError(
            f"Each rank gets {rows} rollouts a step. Set per_device_train_batch_size, which is "
            f"{args.per_device_train_batch_size}, to a divisor of that."
        )
    args.num_generations = size
    args.generation_batch_size = info.groups_per_step * size
    args.steps_per_generation = args.gradient_accumulation_steps = micro_batches
    args.temperature = logprob_temperature(info)
    last = info.max_steps * args.num_iterations
    args.max_steps = min(args.max_steps, last) if args.max_steps > 0 else last
    args.disable_dropout = True  # The sampler has none, so it would be noise in every ratio.
    return args
