"""TRL's GRPOTrainer, with a run in place of its sampling."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
import trl
from accelerate.utils import gather_object
from datasets import Dataset

from ..batch import Batch
from ..errors import BadStep
from ..feed import Feed
from ..store import log
from .config import fitted_config, logprob_temperature
from .publishing import Publisher, last_whole_checkpoint
from .rows import Scores, row_of, score_by_segment

DIFFERENCE = "sampling/sampling_logp_difference"
# Rounding to 16 bits gives a mean of about 0.05.
SUSPECT_DIFFERENCE = 0.25
DECIDED_BY_THE_RUN = (
    "train_dataset",
    "eval_dataset",
    "rollout_func",
    "tools",
    "environment_factory",
)


def rollq(rollq_reward: list[float], **_: Any) -> list[float]:
    """The reward function. TRL's logs use its name."""
    return rollq_reward


class GRPOTrainer(trl.GRPOTrainer):  # type: ignore[misc]
    """Trains on each step of `feed`'s run, and loads the new weights into its replicas.

    `model` is the run's unless given. `args` is a GRPOConfig or a dict of its fields; the run
    sets the batch's shape and the temperature. `reward_funcs` add to the run's reward. `urls` is
    as in Feed.load_weights. Other arguments are TRL's. Every rank passes a feed of its own.
    """

    def __init__(
        self,
        feed: Feed,
        model: Any = None,
        args: trl.GRPOConfig | Mapping[str, Any] | None = None,
        *,
        reward_funcs: Any = (),
        urls: Sequence[str] = (),
        **options: Any,
    ) -> None:
        for name in DECIDED_BY_THE_RUN:
            if options.pop(name, None) is not None:
                raise TypeError(f"The run file decides what {name} would. Leave it out.")
        info = feed.info()
        args = fitted_config(args or {"output_dir": f"outputs/{feed.run}"}, info)
        more_rewards = reward_funcs if isinstance(reward_funcs, list | tuple) else [reward_funcs]
        super().__init__(
            model=info.settings["model"] if model is None else model,
            args=args,
            reward_funcs=[rollq, *more_rewards],
            # One placeholder for each group, so that a step is an epoch.
            train_dataset=Dataset.from_dict({"prompt": [""] * info.groups_per_step}),
            **options,
        )
        if self.get_tp_size() > 1:
            raise ValueError("Each rank gets rollouts of its own, so turn tensor parallelism off.")
        self.feed = feed
        self.batch: Batch | None = None  # This rank's share of the step that it trains on.
        self.rollout_func = self._hand_over
        self.mask_truncated_completions = False  # TRL would go by the last token. See _hand_over.
        self._has_compared = False
        self._publisher = Publisher(self, feed, urls)
        self.add_callback(self._publisher)

    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> Any:
        """With True it resumes from the last whole checkpoint, or begins if there is none."""
        info = self.feed.rejoin()
        may_begin_again = resume_from_checkpoint and self._publisher.has_published(info)
        if resume_from_checkpoint is True:
            resume_from_checkpoint = last_whole_checkpoint(
                self.args.output_dir, self.num_iterations
            )
        is_trained = (info.version or 0) > info.start_step
        if is_trained and not resume_from_checkpoint and not may_begin_again:
            raise BadStep(
                f'Run "{self.feed.run}" has been trained up to step {info.version}. Pass its '
                f"output_dir and resume_from_checkpoint=True, or start again with "
                f"`rollq rewind {self.feed.run} {info.start_step}`."
            )
        return super().train(resume_from_checkpoint or None, **options)

    def _generate_and_score_completions(self, placeholders: list[Any]) -> dict[str, Any]:
        step = self.state.global_step // self.num_iterations + 1
        self.batch = self.feed.take(step, self.args.process_index, self.args.world_size)
        groups = self.batch.groups
        temperature = logprob_temperature((g.sampling for g in groups), groups[0].logprob_mode)
        if temperature != self.temperature:
            raise BadStep(
                f"Step {step} was sampled at temperature {temperature:g}, and the trainer has "
                f"{self.temperature:g}. After amending it, rewind the run to the last checkpoint "
                "and restart the trainer."
            )
        examples = [
            {
                "prompt": rollout.prompt or group.prompt,
                "rollq_reward": rollout.reward,
                "answer": group.answer,
                "info": group.info,
                "env": group.env,
            }
            for group in groups
            for rollout in group.rollouts
        ]
        inputs: dict[str, Any] = super()._generate_and_score_completions(examples)
        # TRL would divide by the trainer's own logprobs, as if the trainer had sampled.
        inputs["old_per_token_logps"] = inputs["sampling_per_token_logps"]
        self._log_batch(self.batch)
        return inputs

    def _hand_over(self, prompts: list[Any], trainer: trl.GRPOTrainer) -> dict[str, Any]:
        assert self.batch
        masks_truncated = self.args.mask_truncated_completions
        self._rows = [row_of(r, masks_truncated and r.truncated) for r in self.batch.rollouts]
        fields = "prompt_ids", "completion_ids", "logprobs", "env_mask"
        return {name: [getattr(row, name) for row in self._rows] for name in fields}

    def _generate(self, prompts: list[Any]) -> tuple[Any, ...]:
        """The ids are marked only here, after TRL has decoded them."""
        assert self.batch
        prompt_ids, _, mask, _, *rest = super()._generate([""] * len(prompts))
        marked = [row.marked_completion_ids() for row in self._rows]
        return prompt_ids, marked, mask, [r.completion for r in self.batch.rollouts], *rest

    def _calculate_rewards(self, examples: Any, prompts: Any, completions: Any, marked: Any) -> Any:
        ids = [row.completion_ids for row in self._rows]
        return super()._calculate_rewards(examples, prompts, completions, ids)

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        **options: Any,
    ) -> Scores:
        score = partial(super()._get_per_token_logps_and_entropies, model, **options)
        size = batch_size or len(input_ids)
        chunks = zip(input_ids.split(size), attention_mask.split(size), strict=True)
        logprobs, entropies, aux_losses = zip(
            *(score_by_segment(score, ids, mask, logits_to_keep) for ids, mask in chunks),
            strict=True,
        )
        self._last_logprobs = torch.cat(logprobs).detach()
        return (
            torch.cat(logprobs),
            None if entropies[0] is None else torch.cat(entropies),
            None if aux_losses[0] is None else torch.stack(aux_losses).mean(),
        )

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> torch.Tensor:
        loss = super()._compute_loss(model, inputs)
        is_sampled = inputs["completion_mask"] * inputs["tool_mask"]
        gaps = (self._last_logprobs - inputs["sampling_per_token_logps"]).abs() * is_sampled
        local = torch.stack([gaps.sum(), is_sampled.sum(), gaps.max()])
        total, count, largest = self.accelerator.gather(local[None]).T
        metrics = self._metrics["train"]
        if count.sum():
            metrics[f"{DIFFERENCE}/mean"].append((total.sum() / count.sum()).item())
            self._warn_of_other_weights(metrics[f"{DIFFERENCE}/mean"][-1])
        metrics[f"{DIFFERENCE}/max"] = [max([largest.max().item(), *metrics[f"{DIFFERENCE}/max"]])]
        return loss

    def _warn_of_other_weights(self, difference: float) -> None:
        """The first step after a start was sampled from the very weights that it trains."""
        if not self._has_compared and difference > SUSPECT_DIFFERENCE:
            log.warning(
                "The trainer's logprobs differ from the servers' by %.2g on average. Check that "
                "both have the same model, and that a new adapter leaves it unchanged.",
                difference,
            )
        self._has_compared = True

    def _log_batch(self, batch: Batch) -> None:
        figures = [
            {f"rollq/metrics/{name}": value for name, value in rollout.metrics.items()}
            | {"rollq/staleness": batch.step - 1 - group.version}
            | {"rollq/segments": len(rollout.segments), "rollq/truncated": rollout.truncated}
            for group in batch.groups
            for rollout in group.rollouts
        ]
        for rollout_figures in gather_object(figures):
            for name, value in rollout_figures.items():
                self._metrics["train"][name].append(value)
