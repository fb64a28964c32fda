"""The processes that run Python environments: their faults, their clean-up and whom they trust."""

import contextlib
import json
import os
import random
import signal
import sys

import pytest

from harness import wait_until
from hosting import (
    assert_every_episode_is_closed,
    assert_no_process_is_left,
    count_up,
    events,
    is_alive,
    tally_run,
)
from mock_model import prompt_ids
from pipeline import Gate
from trouble import assert_each_delivered_once, reasons

ALLOW = ("--allow", "tally_env.py")


@pytest.fixture
def model(start_model):
    return start_model(count_up)


@pytest.fixture
def gate(model):
    """Holds every second turn."""
    gate = Gate()

    def answer(body, headers):
        if len(body["messages"]) > 1:
            gate.hold()
        return count_up(body, headers)

    model.handler = answer
    yield gate
    gate.open()


def delivered(run):
    return sorted(group["example"] for group in run.groups())


def test_a_stateful_environment_gives_exact_tokens(rollq, redis_server, model):
    run = tally_run(rollq, redis_server.url, model.url, child=True)
    run.complete()
    assert_each_delivered_once(run, range(4))
    (group,) = [entry["group"] for entry in run.groups() if entry["example"] == 3]
    for rollout in group["rollouts"]:
        said = [message["content"] for message in rollout["completion"]]
        assert said == ["2", "Total 2 of 3", "1", "Total 3 of 3", "done"]
        (segment,) = rollout["segments"]
        ids = prompt_ids(group["prompt"] + rollout["completion"])[:-1]
        assert list(memoryview(segment["token_ids"]).cast("I")) == ids
        assert (rollout["metrics"], rollout["stop"]) == ({"total": 3}, "answered")
    assert_every_episode_is_closed(rollq)
    assert_no_process_is_left(rollq)


@pytest.mark.parametrize("stage, starts", [("start", 4), ("step", 4), ("score", 1)])
def test_an_exception_is_never_a_reward(rollq, redis_server, model, stage, starts):
    settings = {"batch_size": 3}
    faults = {"n1": f"{stage} raise"}
    run = tally_run(rollq, redis_server.url, model.url, 4, 1, settings=settings, faults=faults)
    run.configure(max_steps=40)
    result = run.complete(env={"SOME_API_KEY": "hunter2hunter2"})
    assert set(delivered(run)) == {0, 2, 3}
    assert {reward for group in run.groups() for reward in group["rewards"]} == {1}
    tries = [entry for entry in run.ledger() if entry["example"] == 1]
    assert "failed" in [entry["outcome"] for entry in tries]
    assert (f"attempt {starts} of 4" in str(reasons(run))) == (starts > 1)
    assert "KeyError: 'no luck with ***'" in tries[0]["reason"]
    assert "tally_env.py" in tries[0]["reason"] and " in misbehave" in tries[0]["reason"]
    assert "Traceback" in result.stderr and "hunter2" not in result.stderr
    kept = [json.loads(line) for line in run.command("export", "--failures").stdout.splitlines()]
    assert bool(kept) == (stage != "start") and len(kept) <= 16
    for failure in kept:
        assert "KeyError" in failure["reason"] and failure["example"] == 1
        assert [list(rollout) for rollout in failure["rollouts"]] == [["completion"]]
        assert failure["rollouts"][0]["completion"][0]["content"] == "1"
    assert_every_episode_is_closed(rollq)
    run.command("audit")


def test_a_scoring_that_raises_once_costs_no_generation(rollq, redis_server, model):
    run = tally_run(rollq, redis_server.url, model.url, faults={"n1": "score raise"}, times=1)
    run.complete()
    assert_each_delivered_once(run, range(4))
    assert len(events(rollq, "fault")) == 1 and len(events(rollq, "start")) == 8


@pytest.mark.parametrize("fault", ["step crash", "score crash", "step block"])
def test_an_example_that_fells_its_host_fails_alone(rollq, redis_server, model, fault):
    run = tally_run(rollq, redis_server.url, model.url, 6, faults={"n2": fault}, child=True)
    run.configure(env=[run.settings["env"][0] | {"max_retries": 0}], batch_size=2)
    run.configure(max_steps=1, eval={"blocking": True, "rollouts_per_example": 2})
    run.complete("-w", 1, env={"ROLLQ_HOST_BLOCKED_SECONDS": 1 if "block" in fault else None})
    ends = {e["example"]: e for e in run.ledger() if e["kind"] == "eval"}
    assert {n: e["outcome"] for n, e in ends.items() if e["rewards"] != [1, 1]} == {2: "failed"}
    assert ("blocked for" if "block" in fault else "Segmentation fault") in ends[2]["reason"]
    assert len(ends) == 6
    assert_no_process_is_left(rollq)


def test_killing_hosts_at_random_loses_nothing(rollq, redis_server, model):
    chance, killed = random.Random(13), set()

    def kill_and_answer(body, headers):
        hosts = sorted({pid for pid, _ in events(rollq, "start")[-20:]} - killed)
        if hosts and len(killed) < 8 and chance.random() < 0.1:
            killed.add(victim := chance.choice(hosts))
            with contextlib.suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
        return count_up(body, headers)

    model.handler = kill_and_answer
    run = tally_run(rollq, redis_server.url, model.url, 40, child=True)
    run.complete("-c", 8)
    assert len(killed) >= 8
    assert_each_delivered_once(run, range(40))
    assert reasons(run) == []
    for entry in run.groups():
        assert [r["metrics"]["total"] for r in entry["group"]["rollouts"]] == [entry["example"]] * 2
    assert_no_process_is_left(rollq)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_episodes_are_closed_when_their_worker_ends(rollq, redis_server, model, gate, ending):
    run = tally_run(rollq, redis_server.url, model.url, child=True)
    run.start_broker("--no-trainer")
    worker = run.start_worker(*ALLOW, "--grace", 0.1)
    wait_until(lambda: len(gate.waiting) == 6, "second turns")
    worker.signal(ending)
    worker.wait(None)
    host = events(rollq, "start")[0][0]
    wait_until(lambda: not is_alive(host), "the host's end")
    assert_every_episode_is_closed(rollq)


def test_episodes_are_closed_when_their_tasks_are_cancelled(rollq, redis_server, model, gate):
    run = tally_run(rollq, redis_server.url, model.url)
    run.start_broker()
    run.start_worker(*ALLOW)
    wait_until(lambda: len(gate.waiting) == 6, "second turns")
    first = sorted(events(rollq, "start"))
    run.command("rewind", 0)
    wait_until(lambda: sorted(events(rollq, "close")[:8]) == first, "eight closes")
    assert is_alive(first[0][0])


def test_a_blocked_host_does_not_outlive_a_killed_worker(rollq, redis_server, model):
    run = tally_run(rollq, redis_server.url, model.url, faults={"n0": "step block"}, child=True)
    broker, worker = run.start_broker("--no-trainer"), run.start_worker(*ALLOW)
    wait_until(lambda: events(rollq, "fault"), "the fault")
    worker.signal(signal.SIGKILL)
    broker.stop(None)
    assert_no_process_is_left(rollq)


def test_a_worker_imports_only_what_it_allows(rollq, redis_server, model):
    run = tally_run(rollq, redis_server.url, model.url)
    broker = run.start_broker("--no-trainer")
    other = rollq.cwd / "other"
    other.mkdir()
    (other / "tally_env.py").write_text("open('imported', 'w')")
    for flags, complaint in [
        ((), "--allow PATH/TO/tally_env.py"),
        (("--allow", "tally_env"), "--allow PATH/TO/tally_env.py"),
        (("--allow", other), "is not the code that the run was made with"),
    ]:
        worker = run.start_worker(*flags)
        assert worker.wait(None) != 0 and complaint in worker.log
    assert len(events(rollq, "load")) == 1 and not (rollq.cwd / "imported").exists()
    run.start_worker("--allow", ".").wait()
    broker.wait()
    assert_each_delivered_once(run, range(4))
    for key in run.redis.keys(run.key("env:*")):
        assert b"load_environment" not in run.redis.dump(key)


def test_a_changed_module_beside_the_file_is_other_code(rollq, redis_server, model):
    run = tally_run(rollq, redis_server.url, model.url)
    (rollq.cwd / "front.py").write_text("from tally_env import load_environment\n")
    run.configure(env=[{"id": "front.py"}])
    run.complete()
    with open(rollq.cwd / "tally_env.py", "a") as file:
        file.write("Tally.step = None\n")
    run.configure(max_steps=2)
    assert "cannot be resumed" in run.complete(status=2).stderr


def test_what_is_missing_comes_with_the_command_that_installs_it(rollq):
    def complaint(name, **env):
        return rollq("env", "check", name, env=env, status=2).stderr

    (rollq.cwd / "needy.py").write_text("import not_installed\n")
    (rollq.cwd / "broken.py").write_text("def load_environment():\n    return 1 / 0\n")
    assert "apt install python3" in complaint("needy.py", ROLLQ_PYTHON="no-such-python")
    assert "pip install ./client" in complaint("needy.py", PYTHONPATH=None)
    assert f"{sys.executable} -m pip install not_installed" in complaint("needy.py")
    assert "prime env install will/wordle@0.1.5" in complaint("will/wordle@0.1.5")
    assert "ZeroDivisionError" in complaint("broken.py")
    assert "broken.py:2 in load_environment" in complaint("broken.py")


def test_a_built_in_environment_needs_no_python(rollq, redis_server, start_sim):
    run = tally_run(rollq, redis_server.url, start_sim().url)
    run.configure(env=[{"id": "ai2-arc", "args": {"data": "sample"}}])
    run.complete(env={"ROLLQ_PYTHON": "no-such-python"})
    assert len(run.groups()) == 4


def test_a_group_whose_host_died_starts_from_its_first_turn(rollq, redis_server, model, gate):
    run = tally_run(rollq, redis_server.url, model.url, 2)
    process = run.start("--no-trainer", "-w", 1)
    wait_until(lambda: len(gate.waiting) == 2, "second turns")
    os.kill(events(rollq, "start")[0][0], signal.SIGKILL)
    gate.open()
    process.wait()
    assert_each_delivered_once(run, range(2))
    openings = [r for r in model.requests if r.body["messages"][-1]["content"] == "Total 0 of 1"]
    assert len(openings) == 4


@pytest.mark.parametrize(
    "greeting, check, complaint",
    [
        ('"result":{}', "[" * 40 + "]" * 40, "cannot be read: JSON is nested more than 28 deep"),
        ('"result":{}', r'{"\u0000":1}', "cannot be read: invalid JSON"),
        ('"other":{}', "null", "did not answer `initialize` with an object"),
    ],
    ids=["deep", "nul", "no description"],
)
def test_a_reply_that_cannot_be_used_fails_at_once(rollq, greeting, check, complaint):
    lines = [f'"id":1,{greeting}', f'"id":3,"result":{check}']
    answers = "".join(
        f"""read _; printf '%s\\n' '{{"jsonrpc":"2.0",{line}}}'\n""" for line in lines
    )
    host = rollq.cwd / "host"
    host.write_text(f"#!/bin/sh\n{answers}cat >/dev/null\n")
    host.chmod(0o755)
    assert complaint in rollq("env", "check", "game", env={"ROLLQ_PYTHON": host}, status=1).stderr
