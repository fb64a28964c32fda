"""One process of a trainer: cpu_trainer.py RL.TOML MEETING_FILE [prime-rl's flags]

The configuration, the data loader, the loss and the broadcast are prime-rl's. Its loop needs CUDA,
so the loop, the model and the checkpoints are ours. It prints what it reads, and waits for a file
called `go` before it trains on step $HOLD_AT."""

import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from prime_rl.configs.rl import RLConfig
from prime_rl.trainer.rl.data import DataLoader
from prime_rl.trainer.rl.loss import setup_rl_loss_fn
from prime_rl.utils.config import cli
from prime_rl.utils.pathing import get_ckpt_dir, get_step_path, resolve_latest_ckpt_step
from their_code import import_broadcast, loss_of, tiny_model

path, meeting, *flags = sys.argv[1:]
config = cli(RLConfig, args=["@", path, *flags]).trainer
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=size)
broadcast = import_broadcast().FileSystemWeightBroadcast(config.output_dir, config.weight_broadcast)

model, checkpoints = tiny_model(), get_ckpt_dir(config.output_dir)
start = resolve_latest_ckpt_step(checkpoints) if config.resume else 0
if start:
    model.load_state_dict(torch.load(get_step_path(checkpoints, start) / "model.pt"))
optimizer, loss_function = torch.optim.SGD(model.parameters(), 1), setup_rl_loss_fn(config.loss)
loader = DataLoader(config.output_dir, start + 1, size // config.model.cp, config.rollout_transport)
broadcast.broadcast_weights(model, step=start)

for step in range(start + 1, config.max_steps + 1):
    loader.wait_for_batch()
    micro_batches = loader.get_batch()
    sampled = [
        [ids[mask].tolist(), advantages[mask].unique().tolist()]
        for tensors in micro_batches
        for ids, mask, advantages in zip(
            *(
                tensors[name][0].split(tensors["sequence_lengths"])
                for name in ("input_ids", "loss_mask", "advantages")
            ),
            strict=True,
        )
        if mask.any()
    ]
    print("READ", json.dumps({"step": step, "sampled": sampled}), flush=True)
    while str(step) == os.environ.get("HOLD_AT") and not Path("go").exists():
        time.sleep(0.01)

    scale = sum(tensors["loss_mask"].sum() for tensors in micro_batches)
    dist.all_reduce(scale)
    for tensors in micro_batches:
        assert tensors["input_ids"].shape[1] % config.model.cp == 0
        loss = loss_of(model, tensors, loss_function, max(int(scale), 1))
        assert loss.isfinite()
        loss.backward()
        dist.barrier()  # As FSDP would, so unequal counts hang.
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
    optimizer.step()
    optimizer.zero_grad()

    broadcast.broadcast_weights(model, step=step)
    broadcast.maybe_clean(step, config.ckpt.interval)
    if rank == 0 and step % config.ckpt.interval == 0:
        get_step_path(checkpoints, step).mkdir(parents=True, exist_ok=True)
        torch.save(model.state_dict(), get_step_path(checkpoints, step) / "model.pt")
dist.destroy_process_group()
