"""Takes the run to where the trainer starts, and gives the replicas each step's weights."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerState

from ..errors import BadStep
from ..feed import Feed
from ..records import RunInfo
from ..store import log

FOLDER = "rollq-weights"


def last_whole_checkpoint(output_dir: str, updates_per_step: int) -> str | None:
    """Its state is written last, so one that a kill cut short has none."""
    whole = {}
    for path in Path(output_dir).glob("checkpoint-*/trainer_state.json"):
        try:
            updates = json.loads(path.read_bytes())["global_step"]
        except ValueError:
            continue
        if updates % updates_per_step == 0:
            whole[updates] = str(path.parent)
    return whole[max(whole)] if whole else None


def check_weights_are_gathered(trainer: Trainer) -> None:
    """Otherwise save_model writes none."""
    state = trainer.accelerator.state
    if trainer.is_fsdp_enabled and "FULL_STATE_DICT" not in str(state.fsdp_plugin.state_dict_type):
        raise ValueError(
            "The servers need whole weights. Set FSDP's state_dict_type to FULL_STATE_DICT."
        )
    if trainer.is_deepspeed_enabled:
        zero = state.deepspeed_plugin.deepspeed_config.get("zero_optimization", {})
        key = "stage3_gather_16bit_weights_on_model_save"
        if zero.get("stage") == 3 and not zero.get(key):
            raise ValueError(f"The servers need whole weights. Turn on DeepSpeed's {key}.")


class Publisher(TrainerCallback):  # type: ignore[misc]
    def __init__(self, trainer: Trainer, feed: Feed, urls: Sequence[str]) -> None:
        self._trainer, self._feed, self._urls = trainer, feed, urls
        self._folder = Path(trainer.args.output_dir, FOLDER)
        check_weights_are_gathered(trainer)

    def has_published(self, info: RunInfo) -> bool:
        """Whether this output_dir has been used for this run."""
        return any(self._folder.glob(f"{info.id}-*"))

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        """A new run is rewound too: it has been sampling whatever weights the servers had."""
        step, left_over = divmod(state.global_step, args.num_iterations)
        info = self._feed.rejoin()
        if left_over:
            raise BadStep(
                f"The checkpoint is within a step. Resume from one whose number is a multiple of "
                f"num_iterations, {args.num_iterations}."
            )
        if not info.start_step <= step <= info.last_full_step:
            raise BadStep(
                f'The trainer is at step {step}, and run "{self._feed.run}" has only steps '
                f"{info.start_step} to {info.last_full_step}. Use the checkpoint and output_dir of "
                f"this run, or make a new run with start_step = {step}."
            )
        if state.global_step >= state.max_steps and info.version == step:
            return  # A rewind would reopen a run that is over.
        self._trainer.accelerator.wait_for_everyone()
        if state.is_world_process_zero:
            if step < (info.version or 0):
                log.warning("Rewinding the run from step %d to %d.", info.version, step)
            self._feed.rewind(step)
        self._trainer.accelerator.wait_for_everyone()
        self._feed.rejoin()
        self._publish(step, state)

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        if state.global_step % args.num_iterations == 0:
            self._publish(state.global_step // args.num_iterations, state)

    def _publish(self, step: int, state: TrainerState) -> None:
        info = self._feed.info()
        folder = self._folder / f"{info.id}-{info.generation}-{step}"
        self._trainer.save_model(str(folder), _internal_call=True)  # Or it is pushed to the Hub.
        if state.is_world_process_zero:
            self._feed.load_weights(step, folder, urls=self._urls)
            is_adapter = (folder / "adapter_config.json").exists()
            self._keep_last(info.adapters_to_keep if is_adapter else 2)
        self._trainer.accelerator.wait_for_everyone()

    def _keep_last(self, count: int) -> None:
        ours = [p for p in self._folder.iterdir() if re.fullmatch(r"[0-9a-f]+-\d+-\d+", p.name)]
        for path in sorted(ours, key=lambda path: path.stat().st_mtime_ns)[:-count]:
            shutil.rmtree(path)
