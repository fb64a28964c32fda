"""A run, the bridge, and prime-rl's reader, loss and broadcast in two processes."""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, free_port
from pipeline import Run

TIMEOUT = 300
FILE = """\
max_steps = 6
seq_len = 256
model.name = "m"
run.name = "test"
ckpt.interval = 2
deployment.num_train_gpus = 2
rollout_transport = {transport}
trainer.model.cp = {cp}
[orchestrator]
batch_size = 12
group_size = 4
renderer.name = "default"
[[orchestrator.train.source]]
env.taskset.id = "parrot"
env.agent.harness.id = "null"
"""
TASKSET = """\
import verifiers.v1 as vf

class Task(vf.Task):
    @vf.reward
    async def odd(self, trace):
        return int(trace.last_reply) % 2

class Taskset(vf.Taskset[Task, vf.TasksetConfig]):
    def load(self):
        rows = [vf.TaskData(idx=n, prompt="Count" + "!" * n) for n in range(99)]
        return [Task(row, self.config.task) for row in rows]

__all__ = ["Taskset"]
"""


def sampled_in(run, step):
    return sorted(
        [
            np.frombuffer(segment["token_ids"], "<u4")[
                np.frombuffer(segment["mask"], bool)
            ].tolist(),
            [rollout["advantage"]],
        ]
        for entry in run.groups(step)
        for rollout in entry["group"]["rollouts"]
        for segment in rollout["segments"]
        if rollout["advantage"]
    )


def read_by(process):
    lines = [line[5:] for line in process.out.split("\n")[:-1] if line.startswith("READ ")]
    return {read["step"]: sorted(read["sampled"]) for read in map(json.loads, lines)}


@pytest.mark.parametrize("transport, cp", [("zmq", 1), ("zmq", 2), ("filesystem", 1)])
def test_their_reader_gets_every_step_through_a_killed_bridge_and_a_resume(
    rollq, redis_server, prime_server, start_theirs, use_python, transport, cp
):
    port = free_port()
    while free_port() != port + 1:
        port = free_port()
    address = f', host = "127.0.0.1", port = {port}' if transport == "zmq" else ""
    (rollq.cwd / "parrot.py").write_text(TASKSET)
    use_python("verifiers-0.4")
    numbers = itertools.count()
    prime_server.handler = lambda body, headers: str(next(numbers) ** 2 // 7)
    run = Run(rollq, redis_server.url, prime_server.url)
    run.file.write_text(FILE.format(transport=f'{{ type = "{transport}"{address} }}', cp=cp))
    # It is kept from prime-rl's copy, which takes no table that it does not know.
    ours = rollq.cwd / "ours.toml"
    ours.write_text(run.file.read_text() + "[rollq]\nredis.keep_steps = 9\n")
    theirs, run.file = run.file, ours
    process = run.start(env={"PYTHONPATH": f"{ROOT / 'client'}:{rollq.cwd}"})

    def start_bridge():
        command = [sys.executable, "-m", "rollq.prime_rl", theirs, "--redis", redis_server.url]
        return rollq.start_program(*command)

    def start_trainer(life, *flags, hold_at):
        meeting = rollq.cwd / f"meeting-{life}"
        arguments = ("cpu_trainer.py", theirs, meeting, *flags)
        variables = {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "HOLD_AT": hold_at}
        return [start_theirs(*arguments, RANK=n, LOCAL_RANK=n, **variables) for n in (0, 1)]

    def wait_for_step(ranks, step):
        for rank in ranks:
            rank.wait_for(lambda rank=rank: step in read_by(rank), f"step {step}", TIMEOUT)

    def check(ranks, steps):
        reads = [read_by(rank) for rank in ranks]
        assert list(reads[0]) == list(reads[1]) == steps
        for step in steps:
            assert cp == 1 or reads[0][step] == reads[1][step]
            assert sorted(sum((read[step] for read in reads[::cp]), [])) == sampled_in(run, step)
        assert any(reads[0].values())

    bridge, ranks = start_bridge(), start_trainer(1, hold_at=4)
    wait_for_step(ranks, 4)
    bridge.wait_for_log("Step 5 is handed over")
    check(ranks, [1, 2, 3, 4])
    for rank in ranks:
        rank.kill()

    ranks = start_trainer(2, "--resume", hold_at=3)
    wait_for_step(ranks, 3)
    assert run.field("generation") == "1"
    bridge.wait_for(lambda: bridge.log.count("Step 4 is handed over") == 2, "the next step")
    bridge.stop() if transport == "zmq" and cp == 2 else bridge.kill()
    bridge = start_bridge()
    (rollq.cwd / "go").touch()
    for each in (*ranks, bridge, process):
        each.wait(timeout=TIMEOUT)
    check(ranks, [3, 4, 5, 6])
    assert run.field("generation") == "1"
    run.command("audit")

    written = rollq.cwd / "outputs/test/broadcasts"
    shards = sorted(path.name for path in (written / "step_6").glob("*.safetensors"))
    last, first = (
        [Path(folder, name).read_bytes() for name in shards]
        for folder in (written / "step_6", written / "step_0")
    )
    assert [Path(prime_server.path, name).read_bytes() for name in shards] == last != first
