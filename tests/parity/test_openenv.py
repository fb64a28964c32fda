"""OpenEnv's own servers give the same observations and rewards as through its client."""

import json
import socket
from pathlib import Path

import pytest
from plain_openenv import choose

from harness import free_port
from mock_model import is_probe, tool_call
from trouble import one_step, reasons

REPOSITORY = ("meta-pytorch/OpenEnv", "685de411e5f77286b0fd94798d42c4467cf8a1bc")
PLAIN = Path(__file__).with_name("plain_openenv.py")
QUIET = {"GRADIO_ANALYTICS_ENABLED": "False", "FASTMCP_CHECK_FOR_UPDATES": "off"}
GROUPS, SIZE, TURNS = 8, 3, 30


def acts(field, values):
    return [("act", {field: value}) for value in values]


# All but echo_env have room for one session.
CASES = {
    "echo_env": ({}, [("echo_message", {"message": "a"}), ("echo_with_length", {"message": "b"})]),
    "connect4_env": ({}, acts("column", range(7))),
    "grid_world_env": ({}, acts("action", ["UP", "DOWN", "LEFT", "RIGHT"])),
    "maze_env": ({}, acts("action", range(4))),
    "reasoning_gym_env": ({"dataset_name": "chain_sum", "size": 1}, None),
}


@pytest.fixture
def serve(rollq, use_python):
    """serve(*arguments) runs Python with those and a port, and gives the URL."""
    python = use_python("openenv-public")

    def start(*arguments, cwd=None):
        port = free_port()
        process = rollq.start_program(python, *arguments, port, cwd=cwd, env=QUIET)

        def is_up():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        process.wait_for(is_up, "listening")
        return f"http://127.0.0.1:{port}"

    return start


def observations(messages, are_objects=True):
    first, *rest = (message["content"] for message in messages if message["role"] != "assistant")
    return [json.loads(first), *(map(json.loads, rest) if are_objects else rest)]


@pytest.mark.parametrize("name", CASES)
def test_a_public_server_matches_the_plain_loop(
    rollq, redis_server, start_model, checkout, serve, name
):
    reset, calls = CASES[name]
    folder = checkout(*REPOSITORY, f"envs/{name}").parent
    url = serve(
        "-m", "uvicorn", f"{name}.server.app:app", "--host", "127.0.0.1", "--port", cwd=folder
    )
    are_objects = name != "echo_env"

    def answer(body, headers):
        if is_probe(body):
            return "Hello"
        return tool_call(*choose(calls, observations(body["messages"], are_objects)))

    args = {"url": url, "reset": reset, "num_examples": GROUPS}
    env = {"id": "openenv", "args": args, "max_turns": TURNS}
    run = one_step(rollq, redis_server.url, start_model(answer).url, GROUPS, SIZE, env=[env])
    run.complete("-w", 2, "-c", GROUPS * SIZE // 2)

    request = json.dumps([url, reset, list(range(GROUPS)), calls, TURNS])
    plain = rollq.start_program(rollq.env["ROLLQ_PYTHON"], PLAIN, request, env=QUIET)
    plain.wait()
    expected = json.loads(plain.out.splitlines()[-1])
    assert len(run.groups()) == GROUPS and reasons(run) == []
    for entry in run.groups():
        seen, reward = expected[entry["example"]]
        assert entry["rewards"] == pytest.approx([reward] * SIZE)
        for rollout in entry["group"]["rollouts"]:
            messages = entry["group"]["prompt"] + rollout["completion"]
            assert observations(messages, are_objects) == seen
    assert name == "echo_env" or any(reward for _, reward in expected)
    run.command("audit")


def test_the_counter_gives_its_recorded_rewards(rollq, redis_server, start_model, shared, serve):
    url = serve(shared / "cases/hosted/openenv_counter.py")
    scripts = {"Reach 7.": ["3", "many", "4"], "Reach 5.": ["9"], "Reach 6.": ["6"]}

    def answer(body, headers):
        if is_probe(body):
            return "Hello"
        seen = observations(body["messages"])
        return tool_call("act", {"message": scripts[seen[0]["text"][:8]][len(seen) - 1]})

    env = {"id": "openenv", "args": {"url": url, "num_examples": 3}}
    run = one_step(rollq, redis_server.url, start_model(answer).url, 3, SIZE, env=[env])
    run.complete()
    groups = {entry["example"]: entry["group"] for entry in run.groups()}
    for seed, rewards, texts in [
        (2, [0.1, 0, 1], ["The total is 3.", "Say a number.", "The total is 7."]),
        (0, [-1], ["The total is 9."]),
    ]:
        for rollout in groups[seed]["rollouts"]:
            _, *seen = observations(groups[seed]["prompt"] + rollout["completion"])
            assert [observation["text"] for observation in seen] == texts
            assert rollout["reward"] == pytest.approx(sum(rewards))
            assert rollout["metrics"] == {"steps": len(rewards), "terminated": 1}
