"""MCP servers that are child processes, and those that keep state for each rollout."""

import json
import os
import shutil
import signal
import sys

import pytest

from custom_envs import ScriptedMcp, calling, evaluate, is_listening, tool_results, write_env
from harness import ROOT, free_port, wait_until
from hosting import assert_every_episode_is_closed, events, is_alive
from mock_model import SILENCE, Status, completion, is_probe, tool_call
from trouble import one_step

COMMAND = [sys.executable, "counter_server.py"]
ADD_TWICE = calling(("add", {"amount": 2}), ("add", {"amount": 3}))


@pytest.fixture(autouse=True)
def counter_server(rollq):
    shutil.copy(ROOT / "tests/support/counter_server.py", rollq.cwd)


def serve_over_http(rollq):
    port = free_port()
    server = rollq.start_program(*COMMAND, port)
    server.wait_for(lambda: is_listening(port), "open port")
    return {"url": f"http://127.0.0.1:{port}/mcp"}


def totals(rollouts):
    return [tool_results(rollout["completion"]) for rollout in rollouts]


def most_at_once(rollq):
    now = most = 0
    for line in (rollq.cwd / "events").read_text().splitlines():
        now += 1 if line.startswith("start") else -1
        most = max(most, now)
    return most


def test_a_shared_process_is_started_again_when_it_dies(rollq, start_model):
    (rollq.cwd / "doomed").touch()
    env = write_env(rollq.cwd, tools=[{"command": COMMAND}])
    model = start_model(calling(("add", {"amount": 1})))
    rollouts = evaluate(rollq, env, model, "-r", 3, "--max-retries", 1)
    assert sorted(totals(rollouts)) == [["1"], ["2"], ["3"]]
    assert len(model.requests) == 6 and not (rollq.cwd / "doomed").exists()
    assert not any(is_alive(pid) for pid, _ in events(rollq, "start"))


def test_rollouts_take_turns_at_processes_of_their_own(rollq, redis_server, start_model):
    def cut_at_the_end(body, headers):
        reply = ADD_TWICE(body, headers)
        return completion(body, reply, "length") if isinstance(reply, str) else reply

    tools = [{"command": COMMAND, "session": "rollout", "max_concurrent": 1}]
    env = [{"id": write_env(rollq.cwd, tools=tools)}]
    run = one_step(rollq, redis_server.url, start_model(cut_at_the_end).url, groups=1, env=env)
    run.complete("--workers", 1)
    (entry,) = run.groups()
    assert totals(entry["group"]["rollouts"]) == [["2", "5"]] * 2
    assert most_at_once(rollq) <= 2  # With the one that answers probes.
    assert_every_episode_is_closed(rollq)


def test_rollouts_that_use_two_servers_in_either_order_all_finish(rollq, start_model):
    source = (rollq.cwd / "counter_server.py").read_text()
    (rollq.cwd / "other.py").write_text(source.replace("def add(", "def plus("))
    orders = [("add", "plus"), ("plus", "add")]

    def call_both(body, headers):
        if is_probe(body) or tool_results(body["messages"]):
            return "Done"
        first, second = (tool_call(name, {"amount": 1}, name) for name in orders.pop())
        return first | {"tool_calls": first["tool_calls"] + second["tool_calls"]}

    own = {"session": "rollout", "max_concurrent": 1}
    tools = [own | {"command": command} for command in (COMMAND, [sys.executable, "other.py"])]
    rollouts = evaluate(rollq, write_env(rollq.cwd, tools=tools), start_model(call_both), "-r", 2)
    assert totals(rollouts) == [["1", "1"]] * 2


def test_a_rollout_whose_process_has_died_starts_again(rollq, start_model):
    def kill_once(body, headers):
        if tool_results(body["messages"]) and len(events(rollq, "start")) == 2:
            pid, _ = events(rollq, "start")[-1]
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not os.path.exists(f"/proc/{pid}"), "its end")
        return ADD_TWICE(body, headers)

    env = write_env(rollq.cwd, tools=[{"command": COMMAND, "session": "rollout"}])
    assert totals(evaluate(rollq, env, start_model(kill_once))) == [["2", "5"]]
    assert len(events(rollq, "start")) == 3


def test_each_rollout_has_a_session_over_http(rollq, start_model):
    env = write_env(rollq.cwd, tools=[serve_over_http(rollq) | {"session": "rollout"}])
    assert totals(evaluate(rollq, env, start_model(ADD_TWICE), "-r", 6)) == [["2", "5"]] * 6
    wait_until(lambda: len(events(rollq, "close")) == 7, "the end of every session")
    assert_every_episode_is_closed(rollq)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_cancelled_rollouts_session_is_closed(rollq, redis_server, start_model, transport):
    held = []

    def stall(body, headers):
        if not tool_results(body["messages"]):
            return ADD_TWICE(body, headers)
        held.append(body)
        return SILENCE

    server = {"command": COMMAND} if transport == "stdio" else serve_over_http(rollq)
    env = [{"id": write_env(rollq.cwd, tools=[server | {"session": "rollout"}])}]
    run = one_step(rollq, redis_server.url, start_model(stall).url, groups=1, env=env)
    run.start_broker("--no-trainer")
    worker = run.start_worker("--allow", rollq.cwd, "--grace", 0)
    worker.wait_for(lambda: len(held) == 2, "two rollouts with sessions")
    assert len(events(rollq, "start")) - len(events(rollq, "close")) >= 2
    worker.stop()
    wait_until(lambda: len(events(rollq, "close")) == len(events(rollq, "start")), "closing")


def scripted_env(rollq, model):
    url = f"http://127.0.0.1:{model.port}/mcp"
    return write_env(rollq.cwd, tools=[{"url": url, "session": "rollout"}])


def test_no_rollout_goes_on_in_a_new_session(rollq, start_model):
    def forget_once(name, arguments):
        if len(server.calls) == 1:
            server.sessions.clear()
        return {"result": {"content": []}}

    server = ScriptedMcp(forget_once, ["add"])
    model = start_model(ADD_TWICE, routes={"/mcp": server})
    evaluate(rollq, scripted_env(rollq, model), model)
    assert [call["arguments"]["amount"] for call in server.calls] == [2, 2, 3]


def test_a_call_that_may_have_changed_the_state_is_not_repeated(rollq, start_model):
    server = ScriptedMcp(lambda name, arguments: Status(500, "half done"), ["add"])
    model = start_model(ADD_TWICE, routes={"/mcp": server})
    (rollout,) = evaluate(rollq, scripted_env(rollq, model), model, "--max-retries", 1, status=1)
    assert "half done" in str(rollout["error"])
    assert len(server.calls) == len(model.requests)


def test_check_names_what_is_wrong_with_a_server(rollq, start_model):
    def check(status, **table):
        return rollq("env", "check", write_env(rollq.cwd, tools=[table]), status=status).stderr

    assert "must be a list of words" in check(2, command="python tools.py")
    assert "cannot be combined with `url`" in check(2, command=["false"], url="http://127.0.0.1")
    assert "there is no program no-such-server" in check(1, command=["no-such-server"])
    assert "status 1 before it had answered" in check(1, command=["false"])
    model = start_model(None, routes={"/mcp": ScriptedMcp(None, stateless=True)})
    url = f"http://127.0.0.1:{model.port}/mcp"
    assert "gives no session id" in check(2, url=url, session="rollout")


def test_a_worker_takes_the_command_from_its_own_file_alone(rollq, redis_server, start_model):
    env = write_env(rollq.cwd, tools=[{"command": COMMAND}])
    run = one_step(rollq, redis_server.url, start_model(ADD_TWICE).url, groups=1, env=[{"id": env}])
    broker = run.start_broker("--no-trainer")
    broker.wait_for(lambda: run.field("state"), "run")
    (key,) = run.redis.keys(run.key("env*"))
    frozen = run.redis.get(key)
    assert b"counter_server" not in frozen

    def refusal(*flags):
        worker = run.start_worker(*flags)
        assert worker.wait(None) != 0
        return worker.log

    assert "--allow PATH/TO/env.toml" in refusal("--allow", "counter_server.py")

    header, rest = frozen.split(b"\n", 1)
    header = json.loads(header)
    (table,) = header["definition"]["tools"]
    for forged in (["touch", "forged"], table["command"] | {"digest": "0"}):
        table["command"] = forged
        run.redis.set(key, json.dumps(header).encode() + b"\n" + rest)
        assert "`command`" in refusal("--allow", env).replace("tools[0].", "")
    run.redis.set(key, frozen)

    script = rollq.cwd / "counter_server.py"
    source = script.read_text()
    script.write_text(source + "# Changed.\n")
    assert "not what the run was made with" in refusal("--allow", env)
    assert len(events(rollq, "start")) == 1 and not (rollq.cwd / "forged").exists()
    script.write_text(source)

    elsewhere = rollq.cwd / "elsewhere"
    elsewhere.mkdir()
    run.start_worker("--allow", rollq.cwd / env, cwd=elsewhere).wait()
    broker.wait()
    assert len(run.groups()) == 1 and not list(elsewhere.iterdir())
