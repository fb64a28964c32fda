"""Trains on the run "grpo": python grpo.py REDIS_URL OUTPUT_DIR SEED. Run it again to resume."""

import sys

import rollq.trl

url, output_dir, seed = sys.argv[1:]
args = {"output_dir": output_dir, "seed": int(seed), "learning_rate": 2e-5, "logging_steps": 1}
args |= {"save_steps": 10, "save_total_limit": 1, "per_device_train_batch_size": 16}
args |= {"use_cpu": True, "bf16": False, "activation_checkpointing": False}
with rollq.Feed(url, "grpo") as feed:
    rollq.trl.GRPOTrainer(feed, args=args).train(resume_from_checkpoint=True)
