"""OpenEnv servers as environments. The servers are real, and are in openenv_server.py."""

import json
import os
import signal
import socket
import subprocess

import pytest

from harness import ROOT, Process, free_port, made_python, wait_until
from mock_model import error, is_probe, tool_call
from pipeline import Gate
from trouble import assert_each_delivered_once, one_step, reasons


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        command = [made_python("openenv"), ROOT / "tests/support/openenv_server.py", self.port]
        quiet = {"GRADIO_ANALYTICS_ENABLED": "False", "FASTMCP_CHECK_FOR_UPDATES": "off"}
        self.process = Process(command, folder / "server", os.environ | quiet, folder)

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def args(self, path="limit/64", **args):
        return {"url": f"http://127.0.0.1:{self.port}/{path}"} | args

    def count(self, event):
        return (self.folder / "events").read_text().split().count(event)

    def wait_for_every_close(self):
        wait_until(lambda: self.count("close") == self.count("start") > 0, "sessions to close")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("openenv"))
    yield server
    server.process.kill()


@pytest.fixture
def server(started, use_python):
    use_python("openenv")
    (started.folder / "down").unlink(missing_ok=True)
    started.process.wait_for(started.is_up, "listening")
    (started.folder / "events").write_text("")
    return started


def walk(body, headers):
    """Arrives in two steps, which earns 1."""
    if is_probe(body):
        return "Hello"
    left = json.loads(body["messages"][-1]["content"])["left"]
    return tool_call("act", {"by": 1 if len(body["messages"]) < 3 else left})


def in_turn(*replies):
    def answer(body, headers):
        return replies[sum(message["role"] == "assistant" for message in body["messages"])]

    return answer


def run_on(rollq, redis_server, model, args, groups=4, size=2):
    env = {"id": "openenv", "args": args | {"num_examples": groups}}
    return one_step(rollq, redis_server.url, model.url, groups, size, env=[env])


def evaluate(rollq, model, args, *flags, **options):
    """The saved rollouts, by example."""
    flags = ["-b", model.url, "-a", json.dumps(args), "-s", *(flags or ("-n", 1, "-r", 1))]
    rollq("eval", "openenv", *flags, **options)
    (results,) = rollq.cwd.glob("outputs/evals/*/*/results.jsonl")
    rows = map(json.loads, results.read_text().splitlines())
    return sorted(rows, key=lambda row: row["example_id"])


def told(row):
    return [message["content"] for message in row["completion"] if message["role"] == "tool"]


def offered(model):
    return {tool["function"]["name"]: tool["function"] for tool in model.requests[0].body["tools"]}


def test_each_rollout_has_a_session_of_its_own(rollq, redis_server, start_model, server):
    gate = Gate()

    def together(body, headers):
        if not is_probe(body):
            gate.hold()
        return walk(body, headers)

    model = start_model(together)
    run = run_on(rollq, redis_server, model, server.args(reset={"further": 10}))
    process = run.start("--no-trainer")
    process.wait_for(lambda: len(gate.waiting) == 8, "every first turn")
    gate.open()
    process.wait()
    assert_each_delivered_once(run, range(4))
    for entry in run.groups():
        left = entry["example"] + 12
        assert entry["group"]["prompt"] == [{"role": "user", "content": f'{{"left": {left}}}'}]
        for rollout in entry["group"]["rollouts"]:
            assert told(rollout) == [f'{{"left": {left - 1}}}', '{"left": 0}']
            assert rollout["metrics"] == {"steps": 2, "terminated": 1}
    (act,) = offered(model).values()
    assert (act["name"], act["description"]) == ("act", "Walk some way.")
    assert list(act["parameters"]["properties"]) == act["parameters"]["required"] == ["by"]
    server.wait_for_every_close()
    assert server.count("start") == 8


def test_workers_share_fewer_sessions_than_a_group_has_rollouts(
    rollq, redis_server, start_model, server
):
    gate = Gate()

    def answer(body, headers):
        if not is_probe(body):
            gate.hold()
        return walk(body, headers)

    run = run_on(rollq, redis_server, start_model(answer), server.args("limit/2"), 6, 4)
    broker = run.start_broker("--no-trainer")
    workers = [run.start_worker("--allow", "openenv", "-c", 12) for _ in range(2)]
    for worker in workers:
        worker.wait_for_log("the server is at its limit of 2 session(s)")
    wait_until(lambda: len(gate.waiting) == 2, "both sessions")
    assert server.count("start") == 2
    gate.open()
    broker.wait()
    assert_each_delivered_once(run, range(6))
    assert reasons(run) == [] and server.count("start") == 24
    server.wait_for_every_close()


def test_however_a_rollout_ends_the_only_session_is_handed_on(rollq, start_model, server):
    too_long = error(400, "This model's maximum context length is 8 tokens.")
    endings = {1: too_long, 2: "I give up.", 3: error(422, "no")}

    def answer(body, headers):
        is_second = len(body["messages"]) == 3
        ending = is_second and endings.get(json.loads(body["messages"][-1]["content"])["left"])
        return ending or walk(body, headers)

    rows = evaluate(rollq, start_model(answer), server.args("limit/1"), "-n", 4, "-r", 2)
    assert [row["reward"] for row in rows] == [0.25] * 4 + [None] * 2 + [1] * 2
    server.wait_for_every_close()


def test_a_restart_of_the_server_loses_nothing(rollq, redis_server, start_model, server):
    gate = Gate()

    def answer(body, headers):
        if len(body["messages"]) > 1:
            gate.hold()
        return walk(body, headers)

    run = run_on(rollq, redis_server, start_model(answer), server.args("limit/2"))
    process = run.start("--no-trainer")
    process.wait_for(lambda: len(gate.waiting) == 2, "second turns")
    (server.folder / "down").touch()
    os.kill(int((server.folder / "pid").read_text()), signal.SIGKILL)
    gate.open()
    process.wait_for_log(f"127.0.0.1:{server.port}")
    (server.folder / "down").unlink()
    process.wait()
    assert_each_delivered_once(run, range(4))
    assert reasons(run) == [] and server.count("start") >= 10


def test_a_mistaken_call_goes_back_to_the_model(rollq, start_model, server):
    calls = [("act", {"by": "far"}), ("act", "[1"), ("fly", {}), ("act", {"by": 2})]
    model = start_model(in_turn(*(tool_call(*call) for call in calls)))
    (row,) = evaluate(rollq, model, server.args(system_prompt="Be brief."))
    assert row["prompt"][0] == {"role": "system", "content": "Be brief."}
    assert told(row)[0].startswith("Error: by: Input should be a valid integer")
    assert told(row)[1:] == [
        "Error: the arguments must be a JSON object",
        "Error: there is no such tool; the tools are act",
        '{"left": 0}',
    ]
    assert (row["reward"], row["metrics"]["steps"]) == (0.75, 1)


@pytest.mark.parametrize(
    "fault, reason",
    [
        ("raise", "EXECUTION_ERROR: 'the road is out'"),
        ("garble", "VALIDATION_ERROR: left: Input should be a valid integer"),
    ],
)
def test_a_fault_of_the_server_is_never_a_reward(rollq, start_model, server, fault, reason):
    args = server.args(reset={"fault": fault})
    rows = evaluate(rollq, start_model(walk), args, "-n", 2, "-r", 1)
    assert [row["reward"] for row in rows] == [1, None]
    assert reason in str(rows[1]["error"])
    server.wait_for_every_close()


def test_a_step_that_takes_too_long_fails_whatever_the_rollouts_limit(
    rollq, redis_server, start_model, server
):
    args = server.args(reset={"fault": "hang"}, timeout=2)
    run = run_on(rollq, redis_server, start_model(walk), args, 2, 1)
    run.configure(env=[run.settings["env"][0] | {"timeout": 1}])
    process = run.start("--no-trainer", "-w", 1)
    process.wait_for_log("did not answer `step` in 2 s; raise `timeout`")
    (server.folder / "go on").touch()
    process.wait()
    assert [entry["rewards"] for entry in run.groups()] == [[1]] * 2
    server.wait_for_every_close()


def test_a_server_that_lists_tools_offers_those(rollq, start_model, server):
    model = start_model(in_turn(*(tool_call("write", {"word": word}) for word in ("a", "", "b"))))
    rows = evaluate(rollq, model, server.args("tools"), "-n", 1, "-r", 3)
    assert list(offered(model)) == ["write"]
    assert offered(model)["write"]["parameters"]["required"] == ["word"]
    for row in rows:
        assert "Write two words." in row["prompt"][0]["content"]
        first, mistake, second = told(row)
        assert (first, second, row["reward"]) == ("a", "a b", 1)
        assert mistake.startswith("Error: ") and "that is no word" in mistake


def test_tools_and_an_action_share_a_session(rollq, start_model, server):
    model = start_model(in_turn(tool_call("write", {"word": "a"}), tool_call("act", {"by": 3})))
    (row,) = evaluate(rollq, model, server.args("both"))
    assert list(offered(model)) == ["write", "act"]
    assert (told(row), row["reward"]) == (["a", '{"left": 0}'], 3)


def test_check_starts_episodes_with_the_key_and_never_shows_it(rollq, server):
    command = ["env", "check", "openenv", "-a", json.dumps(server.args("locked", api_key_var="K"))]
    result = rollq(*command, env={"K": "open-sesame-1234"})
    assert 'Tools: act.\nExample 0 begins:\n  user: {"left": 2}' in result.stdout
    server.wait_for_every_close()
    result = rollq(*command, env={"K": "not-the-sesame"}, status=1)
    assert "HTTP 401; check `api_key_var`" in result.stderr and "sesame" not in result.stderr


def test_check_says_that_the_server_is_away(rollq, use_python):
    use_python("openenv")
    args = json.dumps({"url": f"http://127.0.0.1:{free_port()}"})
    result = rollq("env", "check", "openenv", "-a", args, status=1)
    assert "start the OpenEnv server" in result.stderr


def test_wrong_arguments_are_refused_with_the_remedy():
    url = "http://127.0.0.1:1"  # Nothing is sent.
    cases = [
        ({}, "needs the server's `url`"),
        ({"url": "127.0.0.1:1"}, "needs the server's `url`"),
        ({"url": "http://me:hunter2@127.0.0.1:1"}, "no user name, password or query"),
        ({"uri": url}, "did you mean `url`?"),
        ({"url": url, "reset": 3}, "`reset` must be a table"),
        ({"url": url, "timeout": 0}, "`timeout` must be a number of seconds above 0"),
        ({"url": url, "num_examples": 0}, "`num_examples` must be a whole number from 1"),
        ({"url": url, "api_key_var": "UNSET_KEY"}, "set it on every worker"),
    ]
    script = f"""
from rollq.host.interface import Refused
from rollq.host.kinds.openenv import connect
for args, _ in {cases}:
    try:
        print(connect(args))
    except Refused as error:
        print(error)
"""
    said = subprocess.check_output([made_python("openenv"), "-c", script], text=True)
    for (_, remedy), line in zip(cases, said.splitlines(), strict=True):
        assert remedy in line and "hunter2" not in line
