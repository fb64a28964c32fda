"""Trains on the run "grpo": python grpo.py REDIS_URL OUTPUT_DIR. Started again, it resumes."""

import sys

import rollq.trl

url, output_dir = sys.argv[1:]
args = {"output_dir": output_dir, "learning_rate": 2e-5, "logging_steps": 1, "save_steps": 10}
args |= {"use_cpu": True, "bf16": False, "activation_checkpointing": False, "entropy_coef": 0.02}
args |= {"per_device_train_batch_size": 16, "save_total_limit": 1, "scale_rewards": "batch"}
trainer = rollq.trl.GRPOTrainer(rollq.Feed(url, "grpo"), args=args)
trainer.model.get_input_embeddings().requires_grad_(False)  # Learn the rule, not the words.
trainer.train(resume_from_checkpoint=True)
