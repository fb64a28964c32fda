"""rollq.trl as the tests use it, in vLLM's Python: python trainer.py JSON_OPTIONS

Each rank notes in OUTPUT/rank-N.jsonl what it trained on. With `kill_in`, the first attempt is
killed in that step. With `wait_for_step_2`, that step is sure to be off-policy."""

import json
import os
import signal
import sys
from pathlib import Path

from peft import LoraConfig
from transformers import TrainerCallback

import rollq.trl

options = json.loads(sys.argv[1])
output = Path(options["output"])


class Witness(TrainerCallback):
    def on_substep_end(self, args, state, control, **_):
        """Before the gradients are shared, so that the other rank cannot finish the step."""
        is_due, killed = trainer.batch.step == options.get("kill_in"), output / "killed"
        if is_due and args.process_index and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def on_pre_optimizer_step(self, args, state, control, **_):
        batch = trainer.batch
        if batch.step == 1 and options.get("wait_for_step_2"):
            feed.take(2)
        note = {"step": batch.step, "generation": batch.groups[0].generation}
        note["examples"] = [group.example for group in batch.groups]
        with (output / f"rank-{args.process_index}.jsonl").open("a") as notes:
            print(json.dumps(note), file=notes)


args = {"output_dir": str(output), "use_cpu": True, "bf16": False, "logging_steps": 1}
args |= {"learning_rate": 1e-3, "per_device_train_batch_size": 2, "report_to": []}
lora = LoraConfig(r=8, target_modules=["q_proj", "v_proj"]) if options.get("lora") else None
feed = rollq.Feed(options["redis"], "test")
trainer = rollq.trl.GRPOTrainer(
    feed, options["model"], args | options["args"], peft_config=lora, callbacks=[Witness()]
)
trainer.train(resume_from_checkpoint=options.get("resume", True))
trainer.save_state()
