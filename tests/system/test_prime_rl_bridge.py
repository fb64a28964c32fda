"""The bridge against a stand-in for prime-rl's trainer. tests/parity/prime_rl has its own code."""

import itertools
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq

from harness import free_port, tcp_address
from pipeline import Run
from rollq import Batch, Group, Rollout, Segment
from rollq.prime_rl import BadSetup, Counts, TrainerSetup, pack, read_setup

FILE = """\
max_steps = 4
output_dir = "out"
run.name = "test"
model.name = "m"
deployment.num_train_gpus = 2
rollout_transport = {transport}
[orchestrator]
batch_size = 4
group_size = 2
train.filter_zero_advantages = false
train.source = [{{ env.taskset = {{ id = "ai2-arc", data = "sample" }} }}]
"""
RANKS = (0, 1)


def samples_in(payload):
    """The token ids of each sample that is trained on."""
    for ids, mask, *_, lengths in msgpack.unpackb(payload):
        for end, length in zip(itertools.accumulate(lengths), lengths, strict=True):
            if any(mask[end - length : end]):
                yield ids[end - length : end]


class Trainer:
    """Both ranks of one life of the trainer. With a `port` it listens, else it reads files."""

    def __init__(self, job, port, step):
        self.job, self.step = job, step
        self.context, self.sockets = zmq.Context(), []
        self.greeters = []
        for rank in RANKS if port else ():
            self.sockets.append(self.context.socket(zmq.SUB))
            self.sockets[-1].connect(tcp_address(port))
            self.sockets[-1].subscribe(b"data_rank|%d|" % rank)
            self.greeters.append(self.context.socket(zmq.PUSH))
            self.greeters[-1].connect(tcp_address(port + 1))
            self.greeters[-1].send(b"%d" % rank)

    def path(self, step, rank):
        return self.job.folder / self.job.batches / f"step_{step}/rank_{rank}.bin"

    def has_next(self):
        if self.sockets:
            # Every socket is asked, as one that is left alone does not subscribe again.
            return all([socket.poll(0) for socket in self.sockets])
        return all(self.path(self.step + 1, rank).exists() for rank in RANKS)

    def read(self):
        """Takes what comes as the next step, which must be that step of the run as it is now."""
        self.job.bridge.wait_for(self.has_next, f"step {self.step + 1}")
        self.step += 1
        payloads = [socket.recv_multipart()[1] for socket in self.sockets]
        payloads = payloads or [self.path(self.step, rank).read_bytes() for rank in RANKS]
        expected = [
            np.frombuffer(segment["token_ids"], "<u4").tolist()
            for entry in self.job.run.groups(self.step)
            for rollout in entry["group"]["rollouts"]
            for segment in rollout["segments"]
        ]
        assert sorted(ids for payload in payloads for ids in samples_in(payload)) == sorted(
            expected
        )

    def broadcast(self):
        folder = self.job.folder / f"broadcasts/step_{self.step}"
        folder.mkdir(parents=True, exist_ok=True)
        if self.job.batches == "batches":
            (folder / ".sender_ready").touch()
            self.job.bridge.wait_for((folder / ".receiver_ready").exists, "the handshake")
            (folder / "adapter_config.json").write_text("{}")
        (folder / "model.safetensors").write_text(str(self.step))
        (folder / (".finished" if self.job.batches == "batches" else "STABLE")).touch()
        shutil.rmtree(folder.with_name(f"step_{self.step - 2}"), ignore_errors=True)

    def train(self, last):
        while self.step < last:
            self.read()
            self.broadcast()

    def close(self):
        self.context.destroy(linger=0)


class Job:
    def __init__(self, rollq, redis_server, model, transport, *flags):
        self.rollq, self.folder, self.trainers = rollq, rollq.cwd / "out/test", []
        self.batches = "batches" if transport == "handshake" else "rollouts"
        self.port = None
        while transport == "zmq" and not self.port:
            first, second = free_port(), free_port()
            self.port = first if second == first + 1 else None
        table = f'{{ type = "zmq", host = "127.0.0.1", port = {self.port} }}'
        self.model = model
        self.run = Run(rollq, redis_server.url, self.model.url)
        self.run.file.write_text(
            FILE.format(transport=table if self.port else '{ type = "filesystem" }')
        )
        self.process = self.run.start(*flags)

    def start_bridge(self, *flags):
        command = [sys.executable, "-m", "rollq.prime_rl", self.run.file]
        self.bridge = self.rollq.start_program(*command, "--redis", self.run.redis_url, *flags)
        return self.bridge

    def start_trainer(self, step=0):
        self.trainers.append(Trainer(self, self.port, step))
        self.trainers[-1].broadcast()
        return self.trainers[-1]

    def wait_until_live(self, step):
        self.bridge.wait_for_log(f"weights of step {step} are live")
        assert self.run.redis.hget(self.run.key("policy"), "version") == b"%d" % step

    def finish(self):
        self.bridge.wait()
        self.process.wait()
        self.run.command("audit")


@pytest.fixture
def start_job(rollq, redis_server, prime_server):
    jobs = []

    def start(transport, *flags):
        jobs.append(Job(rollq, redis_server, prime_server, transport, *flags))
        return jobs[-1]

    yield start
    for job in jobs:
        for trainer in job.trainers:
            trainer.close()


@pytest.mark.parametrize("transport", ["zmq", "filesystem"])
def test_each_step_arrives_once_across_restarts_of_the_bridge_and_the_trainer(start_job, transport):
    job = start_job(transport)
    trainer = job.start_trainer()
    job.start_bridge()
    trainer.read()
    job.bridge.wait_for(trainer.has_next, "step 2, before the weights of step 1")

    job.bridge.kill()
    trainer.broadcast()
    job.start_bridge()
    trainer.train(3)
    job.wait_until_live(3)
    job.bridge.wait_for(trainer.has_next, "step 4")
    assert job.run.field("generation") == "0"

    # Its weights may well be seen before its sockets connect.
    trainer.close()
    trainer.step = 2
    trainer.broadcast()
    job.trainers.append(trainer := Trainer(job, job.port, step=2))
    trainer.train(4)
    job.finish()
    assert job.run.field("generation") == "1"
    assert Path(job.model.path, "model.safetensors").read_text() == "4"
    job.start_bridge().wait()
    job.start_bridge("--set", "max_steps=6").wait(status=2)
    assert "start `rollq run` before the bridge" in job.bridge.log


def test_weights_that_a_dead_trainer_left_do_not_pass_for_the_next_ones_start(start_job):
    job = start_job("zmq")
    job.start_bridge()
    trainer = job.start_trainer()
    trainer.train(1)
    trainer.read()
    job.wait_until_live(1)
    job.bridge.stop()
    trainer.broadcast()
    trainer.close()
    (job.folder / "checkpoints/step_2").mkdir(parents=True)

    job.trainers.append(trainer := Trainer(job, job.port, step=1))
    job.start_bridge("--timeout", "1").wait(status=1)
    assert "has not written the weights that it starts from" in job.bridge.log
    assert not trainer.has_next()
    trainer.broadcast()
    job.start_bridge()
    trainer.train(4)
    job.finish()
    assert job.run.field("generation") == "0"


def test_a_later_trainer_is_answered_and_its_adapter_outlives_its_folder(start_job):
    job = start_job("handshake")
    job.start_bridge()
    trainer = job.start_trainer()
    trainer.train(1)
    job.wait_until_live(1)
    second = job.rollq.start_program(*job.bridge.command)
    second.wait(status=2)
    assert "Another bridge" in second.log
    shutil.rmtree(job.folder / "broadcasts/step_1")
    adapter = job.model.adapters[job.run.redis.hget(job.run.key("policy"), "model").decode()]
    assert Path(adapter, "model.safetensors").read_text() == "1"
    trainer.train(4)
    job.finish()
    # A server reads an adapter again if it evicts one that a request is still using.
    assert len(job.model.adapters) > 1
    assert all(Path(folder).exists() for folder in job.model.adapters.values())


def test_a_checkpoint_that_the_run_never_reached_is_refused(start_job):
    job = start_job("filesystem")
    job.start_trainer(step=3)
    job.start_bridge("--set", "resume.step=3").wait(status=1)
    assert "start_step = 3" in job.bridge.log


def test_a_trainer_that_begins_again_by_mistake_discards_nothing(start_job):
    job = start_job("filesystem")
    job.start_bridge()
    job.start_trainer().train(1)
    job.wait_until_live(1)
    (job.folder / "checkpoints/step_1").mkdir(parents=True)
    job.start_trainer()
    job.bridge.wait(status=1)
    assert "has been trained up to step 1" in job.bridge.log

    job.folder = job.folder.with_name("2024")
    job.start_trainer()
    job.start_bridge("--set", "run.name=2024", "--timeout", "0.1").wait(status=1)
    assert 'has no run "2024"' in job.bridge.log
    job.start_bridge("--set", "run.name=2024", "--name", "test").wait(status=1)
    assert "has been trained up to step 1" in job.bridge.log
    assert job.run.field("generation") == "0"

    job.run.command("rewind", 0)
    job.start_bridge("--set", "run.name=2024", "--name", "test")
    job.wait_until_live(0)


def test_the_trainer_goes_on_after_redis_loses_its_steps(start_job, redis_server):
    job = start_job("filesystem", "--max-steps", 8)
    job.start_bridge("--set", "max_steps=8")
    trainer = job.start_trainer()
    job.wait_until_live(0)
    redis_server.client.save()
    trainer.train(5)
    job.bridge.wait_for_log("Step 7 is handed over")
    trainer.read()
    trainer.read()
    redis_server.kill()
    redis_server.start()
    job.bridge.wait_for_log("Redis has lost steps")
    trainer.broadcast()
    trainer.train(8)
    job.bridge.wait()


def test_a_run_without_a_trainer_is_refused(start_job):
    job = start_job("filesystem", "--no-trainer")
    job.start_bridge().wait(status=2)
    assert "was made with --no-trainer" in job.bridge.log


def batch_of(*rollouts, **sampling):
    """Each rollout is an advantage and its segments' lengths. Token 0 of each is the prompt."""
    ids = itertools.count(10)

    def segment(length):
        tokens = np.fromiter(ids, np.uint32, length)
        mask = np.arange(length) > 0
        return Segment(tokens, mask, np.where(mask, -0.5, 0).astype(np.float32))

    made = [
        Rollout(0, advantage, {}, [], "answered", False, (0, 0), {}, list(map(segment, lengths)))
        for advantage, *lengths in rollouts
    ]
    return Batch(1, [Group(0, 0, "e", 0, 0, [], [], "", None, "m", sampling, "unknown", made)])


SETUP = TrainerSetup("test", Path(), None, seq_len=6)


def test_a_micro_batch_has_prime_rls_fields():
    batch = batch_of((0.25, 2, 3), (0, 4), temperature=0.5)
    packed = pack(batch, replace(SETUP, rank_size=4))
    (fields,) = msgpack.unpackb(packed.payloads[0])
    assert fields == [
        [12, 13, 14, 10, 11, 1, 1, 1],
        [False, True, True, False, True, False, False, False],
        [0, 0.25, 0.25, 0, 0.25, 0, 0, 0],
        [0, -0.5, -0.5, 0, -0.5, 0, 0, 0],
        [0, 1, 2, 0, 1, 0, 1, 2],
        [3, 5],
        [0.5] * 5 + [1] * 3,
        ["e"] * 5 + [""] * 3,
        [3, 5],
    ]
    assert {type(flag) for flag in fields[1]} == {bool}
    assert packed.counts == Counts(samples=2, tokens=5, filtered=1, micro_batches=1)


def test_long_samples_are_cut_and_counted_and_ranks_get_equal_counts():
    packed = pack(batch_of((1, 9), (-1, 3), (1, 2)), replace(SETUP, ranks=4))
    assert [len(msgpack.unpackb(payload)) for payload in packed.payloads] == [1] * 4
    by_rank = sorted(list(samples_in(payload)) for payload in packed.payloads)
    assert by_rank == [[], [[10, 11, 12, 13, 14, 15]], [[19, 20, 21]], [[22, 23]]]
    assert (packed.counts.cut, packed.counts.cut_tokens) == (1, 3)


def test_a_step_without_advantages_still_takes_its_turn():
    for payload in pack(batch_of((0, 3), (0, 4)), replace(SETUP, ranks=2)).payloads:
        assert len(msgpack.unpackb(payload)) == 1 and not list(samples_in(payload))


def test_temperatures_that_the_trainer_would_misread_are_refused():
    with pytest.raises(BadSetup, match="temperature 0"):
        pack(batch_of((1, 3), temperature=0), SETUP)
    (group,) = batch_of((1, 3), temperature=0.5).groups
    with pytest.raises(BadSetup, match="processed_logprobs"):
        pack(Batch(1, [replace(group, logprob_mode="raw")]), SETUP)


def test_the_setup_follows_prime_rls_launcher(tmp_path):
    path = tmp_path / "rl.toml"
    path.write_text("\ufeffseq_len = 99\noutput_dir = '/runs'\n[orchestrator]\n[inference]\n")

    def read(**keys):
        return read_setup(path, {key.replace("__", "."): value for key, value in keys.items()})

    lora = {"run__name": "a", "trainer__model__lora": {}}
    nodes = {"type": "multi_node", "num_train_nodes": 3}
    found = read(**lora, deployment=nodes, trainer__model__cp=4, resume__dir="x/step_7")
    assert (found.name, found.folder, found.seq_len) == ("a", Path("/runs/a"), 99)
    assert (found.ranks, found.rank_size, found.likely_start()) == (6, 4, 7)
    for keys, message in [
        ({"run__name": "a"}, '`weight_broadcast.type` comes to "nccl"'),
        ({"weight_broadcast__type": "filesystem"}, "`run.name` is missing"),
        (lora | {"model__vlm": {}}, "`model.vlm` needs images"),
        (lora | {"trainer__enable_router_replay": True}, "routed experts"),
        (lora | {"seq_len": "long"}, "`seq_len` must be a whole number"),
    ]:
        with pytest.raises(BadSetup, match=message):
            read(**keys)
