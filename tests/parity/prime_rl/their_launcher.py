"""Prints what prime-rl's launcher makes of each file: their_launcher.py RL.TOML..."""

import json
import sys
from pathlib import Path

import tomllib
from prime_rl.configs.rl import RLConfig

results = {}
for path in sys.argv[1:]:
    file = tomllib.loads(Path(path).read_text())
    # Reading a source imports its taskset, and few are installed. The bridge reads none.
    file["orchestrator"].setdefault("train", {})["source"] = []
    file["orchestrator"].pop("eval", None)
    file["orchestrator"]["renderer"] = {"name": "default"}
    file.setdefault("run", {})["name"] = "given"
    config = RLConfig.model_validate(file)
    orchestrator, transport = config.orchestrator, config.trainer.rollout_transport
    results[path] = {
        "broadcast": config.trainer.weight_broadcast.type,
        "folder": str(config.trainer.output_dir.absolute()),
        "address": [transport.host, transport.port] if transport.type == "zmq" else None,
        "ranks": orchestrator.num_train_workers,
        "rank_size": orchestrator.pad_to_multiple_of,
        "seq_len": orchestrator.seq_len,
        "filter_zero_advantages": orchestrator.train.filter_zero_advantages,
        "max_steps": config.trainer.max_steps,
    }
print(json.dumps(results))
