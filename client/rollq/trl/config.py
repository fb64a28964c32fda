"""The part of TRL's configuration that the run decides."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from trl import GRPOConfig

from ..errors import NoTokens
from ..feed import share_of
from ..records import RunInfo
from ..store import log

NEUTRAL = {"top_p": [1], "top_k": [-1, 0], "min_p": [0], "repetition_penalty": [1]}
NEUTRAL |= {"presence_penalty": [0], "frequency_penalty": [0]}


def training_sources(info: RunInfo) -> list[dict[str, Any]]:
    return [s for s in info.settings["sources"] if s["kind"] == "train" and not s.get("retired")]


def logprob_temperature(samplings: Iterable[Mapping[str, Any]], logprob_mode: str) -> float:
    """The one at which the trainer's logprobs mean what the sampler's do."""
    used = {float(sampling.get("temperature", 1)) for sampling in samplings}
    if len(used) > 1 or 0 in used:
        raise ValueError(f"TRL needs one temperature, above 0, and the run has {sorted(used)}.")
    if used != {1} and logprob_mode != "processed":
        raise ValueError(
            "At a temperature other than 1, the importance ratio needs logprobs taken after it. "
            "Start vLLM with --logprobs-mode processed_logprobs (SGLang's are so already), and set "
            'logprob_mode = "processed" under [inference].'
        )
    return used.pop()


def warn_of_other_sampling(samplings: list[dict[str, Any]]) -> None:
    changed = {key for s in samplings for key in NEUTRAL if s.get(key) not in (None, *NEUTRAL[key])}
    if changed:
        log.warning(
            "The trainer's logprobs cannot follow %s, so the gradient will be biased.",
            " and ".join(sorted(changed)),
        )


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
    if args.deepspeed_plugin:  # Its "auto" has been filled in with the count that was given.
        args.deepspeed_plugin.deepspeed_config["gradient_accumulation_steps"] = micro_batches
        args.deepspeed_plugin.deepspeed_config["train_batch_size"] = args.generation_batch_size
    samplings = [source["sampling"] for source in training_sources(info)]
    args.temperature = logprob_temperature(samplings, info.settings["logprob_mode"])
    warn_of_other_sampling(samplings)
    last = info.max_steps * args.num_iterations
    args.max_steps = min(args.max_steps, last) if args.max_steps > 0 else last
    args.disable_dropout = True  # The sampler has none, so it would be noise in every ratio.
    return args
