"""Feed.load_weights and rollq.trl against a real vLLM and real TRL, with a tiny random model."""

import json
import os
from pathlib import Path

import pytest
from reference_calls import TOLERANCE, errors, reference

import rollq as client
from harness import free_port
from pipeline import Run
from trouble import reasons
from vllm_server import PATIENCE, Vllm

HERE = Path(__file__).parent
DIFFERENCE = "sampling/sampling_logp_difference/max"
SERVER = {"VLLM_SERVER_DEV_MODE": "1", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
TRAINER = {"HF_HUB_DISABLE_TELEMETRY": 1, "OMP_NUM_THREADS": 1, "GLOO_SOCKET_IFNAME": "lo"}

GAME = """
class Game:
    def __init__(self, own_history):
        self.own_history = own_history

    def reset(self, seed):
        self.left = 1 + seed % 3
        return f"Say {seed}.", {}

    def step(self, reply):
        self.left -= 1
        return "Again" + "!" * self.left, sum(reply.encode()) % 5, not self.left, False, {"n": 1}

def load_environment(own_history=False):
    return Game(own_history)
"""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("tiny") for _ in range(2)]
    for seed, folder in enumerate(folders):
        reference("save_tiny", folder, seed)
    return folders


@pytest.fixture(scope="module")
def vllm(tmp_path_factory, tiny):
    flags = "--enable-lora", "--logprobs-mode", "processed_logprobs"
    with Vllm(tmp_path_factory.mktemp("vllm"), tiny[0], *flags, **SERVER) as server:
        yield server


def game_run(rollq, redis_server, urls, envs=({},), **settings):
    (rollq.cwd / "game.py").write_text(GAME)
    defaults = {"sampling": {"max_tokens": 16}, "max_async_level": 0, "batch_size": 8}
    defaults |= {"env": [{"id": "game.py", "args": args} for args in envs]}
    defaults |= {"redis": {"keep_steps": 100}}
    return Run(rollq, redis_server.url, urls, **defaults | settings)


def largest_error(run, step, folder):
    rollouts = [rollout for entry in run.groups(step) for rollout in entry["group"]["rollouts"]]
    return max(map(max, errors(folder, [s for rollout in rollouts for s in rollout["segments"]])))


def start_trainer(rollq, run, model, ranks=1, args=(), **options):
    command = [os.environ["ROLLQ_VLLM_PYTHON"]]
    if ranks > 1:
        command += ["-m", "torch.distributed.run", "--nproc-per-node", ranks]
        command += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    options = {"redis": run.redis_url, "model": model, "output": rollq.cwd / "out"} | options
    arguments = json.dumps(options | {"args": dict(args)}, default=str)
    return rollq.start_program(*command, HERE / "trainer.py", arguments, env=TRAINER)


def logged(rollq, name):
    history = json.loads((rollq.cwd / "out/trainer_state.json").read_text())["log_history"]
    return [entry[name] for entry in history if name in entry]


def test_a_restarted_replica_gives_no_data_until_it_has_the_weights(
    rollq, redis_server, vllm, tiny
):
    run = game_run(rollq, redis_server, vllm.url)
    broker = run.start_broker()
    with client.Feed(redis_server.url, "test") as feed:
        feed.load_weights(0, tiny[1])
    vllm.restart()  # With no trainer there, only the worker can notice.
    run.start_worker("--allow", "game.py")
    broker.wait_for(lambda: "old_weights" in run.field("set_aside"), "a replica set aside")
    assert run.groups() == []

    with client.Feed(redis_server.url, "test") as feed:
        feed.load_weights(0, tiny[1])
        feed.take(1)
        assert largest_error(run, 1, tiny[1]) < TOLERANCE < largest_error(run, 1, tiny[0])
        feed.load_weights(1, tiny[1])
        vllm.restart()
        broker.wait_for(lambda: '-0-1"' in vllm.ask("/weight_info"), "the weights' return")
        feed.take(2)
        assert largest_error(run, 2, tiny[1]) < TOLERANCE

        with pytest.raises(client.WeightsRefused, match="lacks the weights in /no/such/folder"):
            feed.load_weights(2, "/no/such/folder", adapter=False)
        feed.load_weights(2, tiny[0])
        feed.take(3)
        assert largest_error(run, 3, tiny[0]) < TOLERANCE
    assert reasons(run) == []


def test_two_ranks_are_killed_and_resume(rollq, redis_server, vllm, tiny):
    run = game_run(rollq, redis_server, vllm.url, [{}, {"own_history": True}], max_steps=5)
    process = run.start("-w", 1)
    options = {"ranks": 2, "args": {"save_steps": 2}, "kill_in": 4}
    start_trainer(rollq, run, tiny[1], **options).wait(1, PATIENCE)
    assert run.field("version") == "3"

    for mistake in ({"resume": False}, {"output": rollq.cwd / "elsewhere"}):
        careless = start_trainer(rollq, run, tiny[1], **mistake)
        careless.wait(1, PATIENCE)
        assert "has been trained up to step 3" in careless.log and run.field("generation") == "1"

    (rollq.cwd / "out/checkpoint-3").mkdir()  # As a kill during a save leaves it.
    (rollq.cwd / "out/checkpoint-3/trainer_state.json").write_text('{"global_step": 3')
    start_trainer(rollq, run, tiny[1], **options).wait(0, PATIENCE)
    process.wait()
    run.command("audit")
    ranks = [
        [json.loads(line) for line in (rollq.cwd / f"out/rank-{rank}.jsonl").open()][-3:]
        for rank in (0, 1)
    ]
    for step, first, second in zip((3, 4, 5), *ranks, strict=True):
        assert (first["step"], first["generation"]) == (second["step"], 2) == (step, 2)
        assert first["examples"] + second["examples"] == [g["example"] for g in run.groups(step)]
    means = [sum(sum(g["rewards"]) for g in run.groups(step)) / 8 for step in range(1, 6)]
    assert logged(rollq, "reward") == pytest.approx(means)
    print("largest logprob differences:", logged(rollq, DIFFERENCE))
    assert max(logged(rollq, DIFFERENCE)) < TOLERANCE < largest_error(run, 5, tiny[1])
    assert max(logged(rollq, "rollq/segments")) > 1
    assert len(list((rollq.cwd / "out/rollq-weights").iterdir())) == 2


def test_an_off_policy_update_is_the_one_that_the_definition_gives(rollq, redis_server, vllm, tiny):
    envs = [{}, {"own_history": True}]
    run = game_run(rollq, redis_server, vllm.url, envs, max_steps=2, max_async_level=1)
    run.configure(batch_size=32, rollouts_per_example=4, inference={"logprob_mode": "processed"})
    run.configure(sampling={"max_tokens": 2, "temperature": 0.9})
    run.start("-w", 1)
    args = {"optim": "sgd", "learning_rate": 0.05, "lr_scheduler_type": "constant"}
    args |= {"max_grad_norm": 0, "scale_rewards": "none", "save_steps": 1}
    args |= {"mask_truncated_completions": True}
    start_trainer(rollq, run, tiny[0], 2, args, wait_for_step_2=True).wait(0, PATIENCE)
    rollouts = [rollout for entry in run.groups(2) for rollout in entry["group"]["rollouts"]]
    assert any(rollout["truncated"] for rollout in rollouts)
    rollouts = [rollout for rollout in rollouts if not rollout["truncated"]]
    assert any(len(rollout["segments"]) > 1 for rollout in rollouts)
    assert any(len(r["segments"]) == 1 and len(r["completion"]) > 1 for r in rollouts)

    checkpoints = [rollq.cwd / f"out/checkpoint-{step}" for step in (1, 2)]
    command = [os.environ["ROLLQ_VLLM_PYTHON"], HERE / "gradient.py", run.redis_url, 2]
    comparison = rollq.start_program(*command, *checkpoints, args["learning_rate"], env=TRAINER)
    comparison.wait(0, PATIENCE)
    error, error_without_sampler = json.loads(comparison.out)
    print("relative errors:", error, error_without_sampler)
    assert error < 1e-3 and error_without_sampler > 0.05


def test_an_adapter_is_trained_with_a_reference_and_two_passes(rollq, redis_server, vllm, tiny):
    run = game_run(rollq, redis_server, vllm.url, [{"own_history": True}], max_off_policy_steps=0)
    process = run.start("-w", 1)
    with client.Feed(redis_server.url, "test") as feed:
        feed.load_weights(0, tiny[0])  # The adapter's base, which other tests have replaced.
    args = {"num_iterations": 2, "beta": 0.1, "learning_rate": 0.01, "log_completions": True}
    start_trainer(rollq, run, tiny[0], args=args, lora=True).wait(0, PATIENCE)
    process.wait()
    differences = logged(rollq, DIFFERENCE)
    print("largest logprob differences:", differences)
    assert len(differences) == 6 and max(differences[::2]) < TOLERANCE < min(differences[1::2])
    assert largest_error(run, 3, tiny[0]) > 10 * TOLERANCE
    adapters = [m["id"] for m in json.loads(vllm.ask("/v1/models"))["data"] if m["id"] != "m"]
    assert [name[-4:] for name in adapters] == ["-1-2", "-1-3"]
